# The rest of each tool's reply. A quote is a line of a document, or of the tool's own description.
get_customer_by_phone:
  examples: [{phone_number: 555-010-2002}, {phone_number: 555-010-9999}]
  grounds:
    - {rule: The number of any of the customer's lines finds them., quote: description:1}
  assumptions:
    - assumed: The number must be written exactly as it is stored, with its dashes.
      question: Which ways of writing a number does the real system accept?
get_customer_by_id:
  examples: [{customer_id: C1001}, {customer_id: C9999}]
  grounds:
    - {rule: An unknown ID gives null and no error., quote: description:7}
get_customer_by_name:
  examples: [{full_name: Marta Okafor, dob: "1988-04-17"}, {full_name: Marta Okafor, dob: "1990-01-01"}]
  grounds:
    - {rule: The date of birth must match too., quote: main_policy.md:99}
  assumptions:
    - assumed: Names match whole, in any case.
      question: How close must a name be to count as similar?
get_details_by_id:
  examples: [{id: L1001}, {id: P1002}, {id: X1}]
  grounds:
    - {rule: Five kinds of record can be fetched., quote: description:2}
  assumptions:
    - assumed: Any record can be read, whichever customer it belongs to.
      question: May the agent read the records of someone it has not identified?
suspend_line:
  examples: [{customer_id: C1001, line_id: L1001, reason: Lost phone}, {customer_id: C1001, line_id: L1003, reason: Lost phone}]
  grounds:
    - {rule: A line that is not active is refused., quote: description:2}
    - {rule: The status changes and today's date is noted., quote: description:3}
    - {rule: The phone loses its signal., quote: main_policy.md:120}
  assumptions:
    - assumed: The reason is not stored, and nothing happens after six months.
      question: What happens to a line when the six months are over?
    - assumed: Only an unpaid bill or an ended contract justifies a suspension.
      question: May a customer have a line suspended on request?
resume_line:
  examples: [{customer_id: C1001, line_id: L1001}]
  grounds:
    - {rule: Only a suspended or pending line is accepted., quote: description:2}
    - {rule: It is permitted once nothing is overdue., quote: main_policy.md:125}
    - {rule: It is never permitted after the contract has ended., quote: main_policy.md:126}
    - {rule: The signal comes back only after a restart., quote: main_policy.md:128}
  assumptions:
    - assumed: The system checks neither bills nor the contract, and leaves both to the agent.
      question: Should the system itself refuse these?
    - assumed: A contract that ends today has not ended yet.
      question: Is the last day inside the contract?
get_bills_for_customer:
  examples: [{customer_id: C1001}, {customer_id: C1001, limit: 1}]
  grounds:
    - {rule: The newest bill comes first., quote: description:1}
  assumptions:
    - assumed: Without a limit, twelve bills are listed, the draft among them.
      question: What is the default limit, and may the customer be told about a draft?
send_payment_request:
  examples: [{customer_id: C1001, bill_id: B1002}, {customer_id: C1001, bill_id: B1004}]
  grounds:
    - {rule: The bill then waits for payment., quote: main_policy.md:108}
    - {rule: A request for a second bill is refused., quote: main_policy.md:116}
    - {rule: "The system takes any bill, but only an overdue one is permitted.", quote: main_policy.md:117}
  assumptions:
    - assumed: A request cannot be withdrawn, and never expires.
      question: What should happen when the customer declines it?
get_data_usage:
  examples: [{customer_id: C1001, line_id: L1001}]
  grounds:
    - {rule: "Extra data, the allowance and the cycle's end come with the usage.", quote: description:2}
  assumptions:
    - assumed: A billing cycle is a calendar month.
      question: When does a customer's cycle end?
enable_roaming:
  examples: [{customer_id: C1001, line_id: L1001}]
  grounds:
    - {rule: "It is free, and permitted for a customer who is abroad.", quote: main_policy.md:155}
  assumptions:
    - assumed: It is not permitted before the customer has left.
      question: May roaming be enabled ahead of a trip?
disable_roaming:
  examples: [{customer_id: C1002, line_id: L1003}]
  grounds:
    - {rule: Roaming is switched off on the line., quote: description:1}
  assumptions:
    - assumed: The result says disabled. The description says enabled, which looks like a slip.
      question: What does the real system answer?
    - assumed: It is permitted whenever the customer is at home. The policy never mentions it.
      question: When should the agent disable roaming?
transfer_to_human_agents:
  examples: [{summary: The customer has no service and I am not permitted to restore it.}]
  grounds:
    - {rule: It is for what the agent cannot handle., quote: main_policy.md:13}
  assumptions:
    - assumed: Escalating to technical support, in the manual, means this tool.
      question: Is technical support a separate queue?
    - assumed: Asking for a person is no reason to transfer. The description says that it is, and the policy that it is not.
      question: Which of the two holds?
refuel_data:
  examples: [{customer_id: C1001, line_id: L1001, gb_amount: 1.5}, {customer_id: C1001, line_id: L1001, gb_amount: 0}]
  grounds:
    - {rule: The line must be active and the customer's own., quote: description:2}
    - {rule: The plan sets the price of a gigabyte., quote: main_policy.md:133}
    - {rule: At most 2 GB are permitted., quote: main_policy.md:134}
  assumptions:
    - assumed: The 2 GB are a total for the line and the cycle, which the system does not enforce.
      question: Is the limit for each purchase, each conversation or each cycle?
    - assumed: The charge goes on the draft bill.
      question: Which bill carries the charge?
check_status_bar:
  grounds:
    - {rule: A signal strength is shown only with service., quote: tech_support_manual.md:71}
  assumptions:
    - assumed: Icons are given as words, and the battery never drains.
      question: Does any procedure depend on the battery?
check_network_status:
  grounds:
    - {rule: "It shows the radios, the signal and the two data switches.", quote: tech_support_manual.md:25}
check_network_mode_preference:
  grounds:
    - {rule: It shows the preferred generation of network., quote: tech_support_manual.md:26}
set_network_mode_preference:
  examples: [{mode: 4g_only}, {mode: 6g}]
  grounds:
    - {rule: 4g_5g_preferred reaches 5G., quote: tech_support_manual.md:162}
    - {rule: 4g_only is a mode too., quote: tech_support_manual.md:192}
  assumptions:
    - assumed: The older modes are named 3g_only and 2g_only, and a change applies at once.
      question: Which modes do phones offer?
run_speed_test:
  grounds:
    - {rule: Without data it reports no connection., quote: tech_support_manual.md:124}
    - {rule: Old networks are slow., quote: tech_support_manual.md:161}
    - {rule: A poor VPN is slow., quote: tech_support_manual.md:148}
  assumptions:
    - assumed: Only 5G rates as excellent, so the manual's 4g_only mends MMS but leaves data slow.
      question: Is a customer on 4G to be treated as having a problem?
    - assumed: It measures mobile data even on Wi-Fi.
      question: Should the customer turn Wi-Fi off before the test?
toggle_airplane_mode:
  grounds:
    - {rule: "While it is on, there is no signal.", quote: tech_support_manual.md:75}
  assumptions:
    - assumed: The other switches keep their positions, and the signal returns at once.
      question: Does it also drop a VPN for good?
check_sim_status:
  grounds:
    - {rule: "The SIM is active, missing or locked.", quote: tech_support_manual.md:27}
reseat_sim_card:
  grounds:
    - {rule: It mends a SIM that shows as missing., quote: tech_support_manual.md:84}
    - {rule: It does not lift a lock., quote: tech_support_manual.md:85}
  assumptions:
    - assumed: It always works, with no restart.
      question: What should the agent do if the SIM is still missing?
toggle_data:
  grounds:
    - {rule: "While it is off, there is no mobile data.", quote: tech_support_manual.md:113}
toggle_roaming:
  grounds:
    - {rule: Data abroad needs this switch on., quote: tech_support_manual.md:138}
    - {rule: It needs roaming on the line as well., quote: tech_support_manual.md:139}
  assumptions:
    - assumed: Abroad, the phone has a signal even without roaming.
      question: Do calls abroad depend on roaming?
check_data_restriction_status:
  grounds:
    - {rule: It says whether Data Saver is on., quote: tech_support_manual.md:144}
  assumptions:
    - assumed: Data Saver is the only restriction. The manual also mentions a global one, which no tool changes.
      question: Is that a separate setting?
toggle_data_saver_mode:
  grounds:
    - {rule: Data Saver slows data down., quote: tech_support_manual.md:143}
  assumptions:
    - assumed: It holds the speed to fair, and does not affect MMS.
      question: How much does it slow a phone?
check_apn_settings:
  grounds:
    - {rule: A wrong APN shows as Incorrect., quote: tech_support_manual.md:90}
    - {rule: A missing MMSC URL shows as not set., quote: tech_support_manual.md:197}
  assumptions:
    - assumed: It shows the saved settings, and whether they wait for a restart.
      question: Can a customer tell saved settings from those in use?
set_apn_settings:
  examples: [{apn_settings: "internet http://mms.carrier.example/mms"}, {apn_settings: ""}]
  grounds:
    - {rule: It changes the phone's APN., quote: tech_support_manual.md:46}
  assumptions:
    - assumed: The text is a name and perhaps an MMSC URL, and applies after a restart. No format is given.
      question: What is the format, and should the agent ever dictate APN settings?
reset_apn_settings:
  grounds:
    - {rule: It saves the defaults., quote: tech_support_manual.md:47}
    - {rule: They apply only after a restart., quote: tech_support_manual.md:91}
  assumptions:
    - assumed: The default APN is named internet, and its MMSC URL is made up.
      question: What are the carrier's defaults?
check_wifi_status:
  grounds:
    - {rule: "It shows the switch, the network and its signal.", quote: tech_support_manual.md:30}
toggle_wifi:
  grounds:
    - {rule: It flips the Wi-Fi radio., quote: tech_support_manual.md:48}
  assumptions:
    - assumed: At home the phone joins a known network by itself, and abroad it finds none.
      question: Is Wi-Fi an acceptable way around a fault of mobile data?
check_wifi_calling_status:
  grounds:
    - {rule: It says whether Wi-Fi Calling is on., quote: tech_support_manual.md:202}
toggle_wifi_calling:
  grounds:
    - {rule: Wi-Fi Calling can stop MMS., quote: tech_support_manual.md:178}
  assumptions:
    - assumed: It always stops MMS, even with Wi-Fi off. The manual says only that it sometimes does.
      question: Does this carrier support MMS over Wi-Fi?
check_vpn_status:
  grounds:
    - {rule: A connected VPN shows its performance., quote: tech_support_manual.md:149}
connect_vpn:
  grounds:
    - {rule: It connects the VPN., quote: tech_support_manual.md:50}
  assumptions:
    - assumed: It always succeeds, and reaches the same server, so a slow VPN stays slow.
      question: Is reconnecting worth trying?
disconnect_vpn:
  grounds:
    - {rule: It ends the slowness of a poor VPN., quote: tech_support_manual.md:149}
  assumptions:
    - assumed: The customer is free to do without the VPN.
      question: What if an employer requires it?
check_installed_apps:
  grounds:
    - {rule: It lists the apps by name., quote: tech_support_manual.md:33}
  assumptions:
    - assumed: The phone has a messaging app and a browser.
      question: Do other apps matter to support?
check_app_status:
  examples: [{app_name: messaging}, {app_name: chess}]
  grounds:
    - {rule: It shows permissions and background data., quote: tech_support_manual.md:34}
    - {rule: Data Saver turns background data off., quote: tech_support_manual.md:118}
check_app_permissions:
  examples: [{app_name: messaging}]
  grounds:
    - {rule: It lists what the app has been granted., quote: tech_support_manual.md:35}
grant_app_permission:
  examples: [{app_name: messaging, permission: camera}, {app_name: messaging, permission: SMS}]
  grounds:
    - {rule: The messaging app needs sms and storage., quote: tech_support_manual.md:206}
    - {rule: A permission is named in lower case., quote: description:5}
  assumptions:
    - assumed: There are four permissions, and none can be taken back.
      question: How is a permission that was granted by mistake removed?
can_send_mms:
  grounds:
    - {rule: It needs a signal and data., quote: tech_support_manual.md:171}
    - {rule: It needs the right MMSC URL., quote: tech_support_manual.md:195}
  assumptions:
    - assumed: It says yes or no, and never why.
      question: Does a phone show the cause of a failed MMS?
reboot_device:
  grounds:
    - {rule: Saved APN settings come into use., quote: tech_support_manual.md:198}
    - {rule: A resumed line gets its signal back., quote: main_policy.md:128}
  assumptions:
    - assumed: Every switch keeps its position, and the SIM asks for no PIN.
      question: Which other glitches does a restart clear?
check_payment_request:
  grounds:
    - {rule: It shows the request that the agent sent., quote: main_policy.md:110}
make_payment:
  grounds:
    - {rule: It needs a request., quote: main_policy.md:111}
    - {rule: The bill becomes paid., quote: main_policy.md:112}
  assumptions:
    - assumed: The whole bill is paid, and a payment never fails.
      question: What should the agent do when a card is declined?
    - assumed: Paying does not resume the line by itself.
      question: Does the real system lift a suspension on payment?
