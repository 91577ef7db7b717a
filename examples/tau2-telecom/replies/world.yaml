now: "2025-02-25T12:08:00-05:00"
handoff_tool: transfer_to_human_agents
customer: >-
  You are Marta Okafor, born on 17 April 1988. You are writing to your mobile carrier's support about your phone,
  whose number is 555-010-2001. You have it in your hand, and you do not know your customer ID.
grounds:
  - {rule: The clock stands at noon on 25 February 2025., quote: main_policy.md:3}
  - {rule: A suspended line has no signal., quote: main_policy.md:120}
  - {rule: Mobile data needs a signal., quote: tech_support_manual.md:107}
  - {rule: Data stops once the allowance is exceeded., quote: main_policy.md:132}
  - {rule: Only the top speed rating is healthy., quote: tech_support_manual.md:126}
  - {rule: An MMS needs a signal and working data., quote: tech_support_manual.md:171}
  - {rule: An MMS cannot be sent on 2G., quote: tech_support_manual.md:191}
  - {rule: More than 2 GB of extra data on a line is unhealthy., quote: main_policy.md:134}
assumptions:
  - assumed: Bills have six statuses. The policy counts five and then lists six.
    question: Are all six in use?
  - assumed: Plans cannot be changed. The policy describes how, but no tool lists plans or applies one.
    question: Is a tool missing, or should a change of plan be handed off?
  - assumed: Coverage is perfect everywhere, so the signal is either excellent or absent.
    question: What should the agent do about weak coverage?
  - assumed: A case is not solved while a bill is overdue, even if the phone works.
    question: May a conversation end with an overdue bill unpaid?
