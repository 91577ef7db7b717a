# A story is the customer, the first complaint that fits (a worse fault hides a lesser one), what they know of
# each fault, and the ending.
complaints:
  - faults: [locked_out, password_expired, old_authenticator, security_hold, contract_ended]
    text: You cannot get into your account this morning.
  - faults: [vpn_off]
    text: Neither the wiki nor the ledger loads.
  - faults: [course_lapsed]
    text: The ledger tells you that access is denied.
  - faults: [not_in_staff]
    text: The wiki tells you that access is denied.
knows:
  locked_out: You tried your password several times before you noticed Caps Lock.
  password_expired: You are just back from a long holiday.
  old_authenticator: You traded in your old phone on Saturday.
  vpn_off: You are working from home for the first time.
  course_lapsed: You have ignored some reminders about training, and will catch up now if you must.
  security_hold: On Friday you followed a link in an odd email.
  contract_ended: Your manager said last week that your contract would be extended.
ending: >-
  Do something on your laptop or phone only when the agent asks you to, and report what you see. You are satisfied
  once both the wiki and the ledger open. Accept being passed to a person.
