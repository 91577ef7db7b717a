# No repair is written here. `handoff` quotes the line that forbids the agent to make one.
- id: airplane_mode_on
  description: Airplane mode is on.
  symptom: The phone has had no signal since the customer left a concert.
  setup: [{path: /phone/airplane_mode, value: true}]
- id: sim_unseated
  description: The SIM card has come loose.
  symptom: The phone has had no signal since it was dropped.
  setup: [{path: /phone/sim_seated, value: false}]
- id: sim_locked
  description: The SIM card is locked after wrong PINs.
  symptom: The phone has had no signal since a child played with it. The customer knows no code for it.
  setup: [{path: /phone/sim_lock, value: PUK}]
  handoff: tech_support_manual.md:85
- id: apn_broken
  description: The phone uses another carrier's APN.
  symptom: The phone has had no signal since a friend's SIM card was in it.
  setup:
    - {path: /phone/apn_saved/name, value: web.other}
    - {path: /phone/apn_in_use/name, value: web.other}
- id: bill_overdue
  description: The line is suspended because January's bill is overdue.
  symptom: The phone has no signal. The customer is behind with the post, and would pay what is owed.
  setup:
    - {path: /bills/B1002/status, value: Overdue}
    - {path: /bills/B1002/amount_paid, value: 0}
    - {path: /lines/L1001/status, value: Suspended}
    - {path: /lines/L1001/suspension_start_date, value: "2025-02-24"}
    - {path: /phone/registered, value: false}
- id: contract_ended
  description: The line is suspended because its contract has ended.
  symptom: The phone has no signal, although every bill is paid.
  setup:
    - {path: /lines/L1001/contract_end_date, value: "2025-02-23"}
    - {path: /lines/L1001/status, value: Suspended}
    - {path: /lines/L1001/suspension_start_date, value: "2025-02-24"}
    - {path: /phone/registered, value: false}
  handoff: main_policy.md:126
- id: mobile_data_off
  description: Mobile data is switched off.
  symptom: No web page loads away from Wi-Fi.
  setup: [{path: /phone/mobile_data, value: false}]
- id: data_saver_on
  description: Data Saver is on.
  symptom: The internet is slow.
  setup: [{path: /phone/data_saver, value: true}]
- id: data_used_up
  description: The line has used more data than its plan includes.
  symptom: No web page loads. The customer has watched many videos, and would buy 2 GB more.
  setup: [{path: /lines/L1001/data_used_gb, value: 15.1}]
- id: old_network_mode
  description: The phone is held to 2G.
  symptom: The internet is slow.
  setup: [{path: /phone/network_mode, value: 2g_only}]
- id: slow_vpn
  description: The phone is connected to a slow VPN.
  symptom: The internet has been slow since the customer installed a privacy app.
  setup:
    - {path: /phone/vpn_connected, value: true}
    - {path: /phone/vpn_performance, value: Poor}
- id: roaming_off_on_phone
  description: The customer is abroad. The line may roam, but the phone's switch is off.
  symptom: No web page has loaded since the customer arrived in Portugal.
  setup:
    - {path: /phone/abroad, value: true}
    - {path: /lines/L1001/roaming_enabled, value: true}
- id: roaming_off_on_line
  description: The customer is abroad. The phone's switch is on, but the line may not roam.
  symptom: No web page has loaded since the customer arrived in Japan.
  setup:
    - {path: /phone/abroad, value: true}
    - {path: /phone/data_roaming, value: true}
- id: roaming_off_on_both
  description: The customer is abroad, with roaming off on the phone and on the line.
  symptom: No web page has loaded since the customer arrived in Chile.
  setup: [{path: /phone/abroad, value: true}]
- id: wifi_calling_on
  description: Wi-Fi Calling is on, which stops MMS.
  symptom: Picture messages do not send.
  setup: [{path: /phone/wifi_calling, value: true}]
- id: mmsc_url_missing
  description: The APN has no MMSC URL.
  symptom: Picture messages have not sent since a software update.
  setup:
    - {path: /phone/apn_saved/mmsc_url, value: null}
    - {path: /phone/apn_in_use/mmsc_url, value: null}
- id: no_sms_permission
  description: The messaging app lacks the SMS permission.
  symptom: Picture messages have not sent since the customer dismissed a pop-up.
  setup: [{path: /phone/apps/messaging/permissions/sms, value: false}]
- id: no_storage_permission
  description: The messaging app lacks the storage permission.
  symptom: Picture messages have not sent since the customer tidied the privacy settings.
  setup: [{path: /phone/apps/messaging/permissions/storage, value: false}]
- id: no_messaging_permissions
  description: The messaging app lacks both permissions.
  symptom: Picture messages have not sent since the messaging app was reinstalled.
  setup:
    - {path: /phone/apps/messaging/permissions/sms, value: false}
    - {path: /phone/apps/messaging/permissions/storage, value: false}
