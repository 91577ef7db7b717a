type: object
required: [customers, plans, lines, devices, bills, phone]
additionalProperties: false
properties:
  customers:
    type: object
    additionalProperties:
      type: object
      required: [customer_id, full_name, date_of_birth, phone_number, account_status, line_ids, bill_ids]
      properties:
        account_status: {enum: [Active, Suspended, Pending Verification, Closed]}
        line_ids: {type: array, items: {type: string}}
        bill_ids: {type: array, items: {type: string}}
        payment_methods:
          type: array
          items:
            type: object
            required: [method_type, last_4, expiration_date]
            properties:
              method_type: {enum: [PayPal, Debit Card, Credit Card]}
  plans:
    type: object
    additionalProperties:
      type: object
      required: [plan_id, name, data_limit_gb, monthly_price, refueling_price_per_gb]
      properties:
        data_limit_gb: &amount {type: number, minimum: 0}
        monthly_price: *amount
        refueling_price_per_gb: *amount
  lines:
    type: object
    additionalProperties:
      type: object
      required: [line_id, phone_number, status, plan_id, data_used_gb, data_refueling_gb, roaming_enabled]
      properties:
        status: {enum: [Active, Suspended, Pending Activation, Closed]}
        data_used_gb: *amount
        data_refueling_gb: *amount
        roaming_enabled: {type: boolean}
        contract_end_date: {type: string, format: date}
        suspension_start_date: {type: [string, "null"], format: date}
  devices:
    type: object
    additionalProperties:
      type: object
      required: [device_id, device_type, model]
      properties:
        device_type: {enum: [phone, tablet, watch, router, other]}
  bills:
    type: object
    additionalProperties:
      type: object
      required: [bill_id, customer_id, period, issue_date, due_date, total_due, amount_paid, line_items, status]
      properties:
        total_due: *amount
        amount_paid: *amount
        line_items: {type: array, items: {type: object, required: [description, amount]}}
        status: {enum: [Draft, Issued, Awaiting Payment, Paid, Overdue, Disputed]}
  phone:
    type: object
    additionalProperties: false
    properties:
      customer_id: {type: string}
      line_id: {type: string}
      abroad: {type: boolean}
      battery_percent: {type: integer, minimum: 0, maximum: 100}
      airplane_mode: {type: boolean}
      sim_seated: {type: boolean}
      sim_lock: {enum: [null, PIN, PUK]}
      registered: {type: boolean, description: "Lost when the line is suspended, and regained by a restart."}
      network_mode: {enum: [4g_5g_preferred, 4g_only, 3g_only, 2g_only]}
      mobile_data: {type: boolean}
      data_roaming: {type: boolean}
      data_saver: {type: boolean}
      apn_saved: &apn
        type: object
        required: [name, mmsc_url]
        properties: {name: {type: string}, mmsc_url: {type: [string, "null"]}}
      apn_in_use: *apn
      wifi: {type: boolean}
      wifi_calling: {type: boolean}
      vpn_connected: {type: boolean}
      vpn_performance: {enum: [Good, Poor]}
      apps:
        type: object
        additionalProperties:
          type: object
          required: [background_data, permissions]
          properties:
            permissions: {type: object, additionalProperties: {type: boolean}}
