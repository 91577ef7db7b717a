# A story is the customer, the first complaint that fits (a worse fault hides a lesser one), what they know of
# each fault, and the ending.
complaints:
  - faults: [airplane_mode_on, sim_unseated, sim_locked, apn_broken, bill_overdue, contract_ended]
    text: Your phone has no signal, and you cannot make calls.
  - faults: [mobile_data_off, data_used_up, roaming_off_on_phone, roaming_off_on_line, roaming_off_on_both]
    text: You can make calls, but no web page loads unless you are on Wi-Fi.
  - faults: [data_saver_on, old_network_mode, slow_vpn]
    text: The internet on your phone is far slower than it used to be.
  - faults: [wifi_calling_on, mmsc_url_missing, no_sms_permission, no_storage_permission, no_messaging_permissions]
    text: You have tried all morning to send your sister a photo by text, and it will not go.
knows:
  airplane_mode_on: You silenced the phone in a hurry at a concert last night.
  sim_unseated: You dropped the phone on the stairs yesterday.
  sim_locked: Your nephew was typing numbers into the phone, and now it wants a code that you do not have.
  apn_broken: A friend tried her own SIM card in the phone and changed something. Yours is back in.
  bill_overdue: You are behind with your post. If you turn out to owe money, you agree to pay it now.
  contract_ended: You are sure that you have paid every bill.
  data_used_up: You watched a lot of videos this month. Once told the price, you agree to buy 2 GB more, but not to change your plan.
  slow_vpn: You installed a privacy app last week, and can do without it.
  roaming_off_on_phone: You are on holiday in Portugal.
  roaming_off_on_line: You are in Japan for work.
  roaming_off_on_both: You are visiting family in Chile.
  mmsc_url_missing: The phone updated itself two nights ago.
  no_sms_permission: You dismissed a pop-up the other day without reading it.
  no_storage_permission: You tidied your privacy settings at the weekend.
  no_messaging_permissions: You reinstalled your messaging app on Sunday.
ending: >-
  You are not technical. Look at or change something on the phone only when the agent asks you to, and report what
  you see. Before you agree that all is well, make sure that you have a signal, that your internet speed is rated
  excellent and that a picture message can be sent, and tell the agent if not. Accept being passed to a person.
