now: "2026-03-09T09:30:00+00:00"
handoff_tool: pass_to_person
customer: >-
  You are Noor Haddad, an accountant on contract, and you are writing to the IT help desk. Your work email address
  is noor.haddad@example.com.
grounds:
  - {rule: No application opens without the VPN., quote: Applications can be reached only over the VPN}
  - {rule: An account past its end date cannot sign in., quote: A contractor's account stops working after its end date.}
assumptions:
  - assumed: Giving the right email address proves who the employee is.
    question: How should the agent check identity before it resets an authenticator?
