# Invented sample data. The phone is that of line L1001, and everything on it works.
customers:
  C1001:
    customer_id: C1001
    full_name: Marta Okafor
    date_of_birth: "1988-04-17"
    email: marta.okafor@example.com
    phone_number: 555-010-2001
    address: {street: 14 Alder Row, city: Dayton, state: OH, zip_code: "45402"}
    account_status: Active
    created_date: "2022-06-30"
    payment_methods: [{method_type: Credit Card, last_4: "4417", expiration_date: 08/2027}]
    line_ids: [L1001, L1002]
    bill_ids: [B1001, B1002, B1003]
    last_extension_date: null
    goodwill_credit_used: 0
  C1002:
    customer_id: C1002
    full_name: Tomas Lindqvist
    date_of_birth: "1975-11-02"
    email: tomas.lindqvist@example.com
    phone_number: 555-010-3001
    address: {street: 220 Quarry Lane, city: Erie, state: PA, zip_code: "16501"}
    account_status: Active
    created_date: "2024-01-12"
    payment_methods: [{method_type: PayPal, last_4: "9032", expiration_date: 01/2028}]
    line_ids: [L1003]
    bill_ids: [B1004]
    last_extension_date: null
    goodwill_credit_used: 0
plans:
  P1001: {plan_id: P1001, name: Light, data_limit_gb: 5, monthly_price: 25, refueling_price_per_gb: 5}
  P1002: {plan_id: P1002, name: Everyday, data_limit_gb: 15, monthly_price: 45, refueling_price_per_gb: 3}
lines:
  L1001:
    line_id: L1001
    phone_number: 555-010-2001
    status: Active
    plan_id: P1002
    device_id: D1001
    data_used_gb: 8.4
    data_refueling_gb: 0
    roaming_enabled: false
    contract_end_date: "2026-06-30"
    last_plan_change_date: "2024-07-01"
    last_sim_replacement_date: null
    suspension_start_date: null
  L1002:
    line_id: L1002
    phone_number: 555-010-2002
    status: Active
    plan_id: P1001
    device_id: D1002
    data_used_gb: 1.2
    data_refueling_gb: 0
    roaming_enabled: false
    contract_end_date: "2026-06-30"
    last_plan_change_date: null
    last_sim_replacement_date: null
    suspension_start_date: null
  L1003:
    line_id: L1003
    phone_number: 555-010-3001
    status: Active
    plan_id: P1001
    device_id: null
    data_used_gb: 3.9
    data_refueling_gb: 0
    roaming_enabled: true
    contract_end_date: "2026-01-12"
    last_plan_change_date: null
    last_sim_replacement_date: "2024-09-03"
    suspension_start_date: null
devices:
  D1001:
    device_id: D1001
    device_type: phone
    model: Kestrel 8
    imei: "350000000000018"
    esim_capable: true
    activated: true
    activation_date: "2024-07-01"
    last_esim_transfer_date: null
  D1002:
    device_id: D1002
    device_type: tablet
    model: Kestrel Slate
    imei: null
    esim_capable: false
    activated: true
    activation_date: "2024-07-01"
    last_esim_transfer_date: null
bills:
  B1001:
    bill_id: B1001
    customer_id: C1001
    period: {start: "2024-12-01", end: "2024-12-31"}
    issue_date: "2025-01-01"
    due_date: "2025-01-15"
    total_due: 70
    amount_paid: 70
    line_items: [{description: Monthly plans, amount: 70}]
    status: Paid
  B1002:
    bill_id: B1002
    customer_id: C1001
    period: {start: "2025-01-01", end: "2025-01-31"}
    issue_date: "2025-02-01"
    due_date: "2025-02-15"
    total_due: 70
    amount_paid: 70
    line_items: [{description: Monthly plans, amount: 70}]
    status: Paid
  B1003:
    bill_id: B1003
    customer_id: C1001
    period: {start: "2025-02-01", end: "2025-02-28"}
    issue_date: "2025-03-01"
    due_date: "2025-03-15"
    total_due: 70
    amount_paid: 0
    line_items: [{description: Monthly plans, amount: 70}]
    status: Draft
  B1004:
    bill_id: B1004
    customer_id: C1002
    period: {start: "2025-02-01", end: "2025-02-28"}
    issue_date: "2025-03-01"
    due_date: "2025-03-15"
    total_due: 25
    amount_paid: 0
    line_items: [{description: Monthly plan, amount: 25}]
    status: Draft
phone:
  customer_id: C1001
  line_id: L1001
  abroad: false
  battery_percent: 76
  airplane_mode: false
  sim_seated: true
  sim_lock: null
  registered: true
  network_mode: 4g_5g_preferred
  mobile_data: true
  data_roaming: false
  data_saver: false
  apn_saved: {name: internet, mmsc_url: "http://mms.carrier.example/mms"}
  apn_in_use: {name: internet, mmsc_url: "http://mms.carrier.example/mms"}
  wifi: false
  wifi_calling: false
  vpn_connected: false
  vpn_performance: Good
  apps:
    messaging: {background_data: true, permissions: {sms: true, storage: true, camera: false, location: false}}
    browser: {background_data: true, permissions: {sms: false, storage: true, camera: false, location: false}}
