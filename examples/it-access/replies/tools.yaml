# The rest of each tool's reply.
find_account:
  examples: [{email: noor.haddad@example.com}, {email: nobody@example.com}]
  grounds:
    - {rule: The email address identifies the account., quote: finding the employee's account from their work email address}
  assumptions:
    - assumed: The agent can see a security hold.
      question: May the employee be told about it?
list_standard_groups:
  examples: [{role: accountant}]
  grounds:
    - {rule: Groups are listed by role., quote: each role has a list of standard groups}
unlock_account:
  examples: [{user_id: U100}]
  grounds:
    - {rule: It is permitted after wrong passwords., quote: Five wrong passwords lock an account. You may unlock it.}
    - {rule: The system lifts any lock., quote: "Unlock an account, whatever locked it."}
    - {rule: It is not permitted on a security hold., quote: An account on a security hold must be left exactly as it is.}
send_reset_link:
  examples: [{user_id: U100}]
  grounds:
    - {rule: It is permitted for an expired password., quote: "When a password has expired, send a reset link."}
  assumptions:
    - assumed: A forgotten password is no reason to send one.
      question: What should the agent do about a forgotten password?
reset_authenticator:
  examples: [{user_id: U100}]
  grounds:
    - {rule: It is permitted when the device is gone., quote: "on a device that the employee no longer has, reset it"}
add_to_group:
  examples: [{user_id: U101, group: finance}, {user_id: U100, group: chess}]
  grounds:
    - {rule: Only the role's groups are permitted., quote: "a standard group of their role, and to no other group"}
    - {rule: Finance needs the course., quote: Nobody may join the finance group until their data-handling course is up to date.}
  assumptions:
    - assumed: The system checks neither the role nor the course, and no tool takes a group away again.
      question: How is a group that was added by mistake removed?
pass_to_person:
  examples: [{summary: The employee cannot sign in and I am not permitted to change the account.}]
  grounds:
    - {rule: It is for a security hold., quote: Pass the employee to the security team.}
  assumptions:
    - assumed: One queue serves both the security team and contractors.
      question: Who takes a contractor's request?
sign_in:
  grounds:
    - {rule: The session takes the account's groups., quote: A change of groups takes effect when the employee next signs in.}
  assumptions:
    - assumed: Signing in needs no VPN.
      question: Can the sign-in page be reached from outside?
open_application:
  examples: [{name: ledger}, {name: chess}]
  grounds:
    - {rule: The session must have the application's group., quote: Each application is opened by one group}
connect_vpn:
  grounds:
    - {rule: The employee connects it., quote: which the employee connects on their laptop}
  assumptions:
    - assumed: It connects even while the account is locked.
      question: Does the VPN use the same account?
choose_new_password:
  grounds:
    - {rule: It needs a link., quote: The employee opens the link and chooses a new password.}
  assumptions:
    - assumed: A link works once, and never expires.
      question: How long is a link valid?
enrol_authenticator:
  grounds:
    - {rule: It follows a reset., quote: The employee then enrols their new device.}
take_course:
  grounds:
    - {rule: The employee takes it., quote: The employee takes the course themselves.}
  assumptions:
    - assumed: It is finished within the conversation.
      question: Should the agent wait, or ask the employee to come back?
