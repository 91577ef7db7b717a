type: object
required: [roles, applications, groups, accounts, employee]
properties:
  roles: {type: object, additionalProperties: &names {type: array, items: {type: string}}}
  applications: {type: object, additionalProperties: {type: string}}
  groups: *names
  accounts:
    type: object
    additionalProperties:
      type: object
      required: [user_id, email, role, end_date, lock, password_expired, authenticator, groups]
      properties:
        end_date: {type: [string, "null"], format: date}
        lock: {enum: [null, wrong_passwords, security_hold]}
        password_expired: {type: boolean}
        reset_link_sent: {type: boolean}
        authenticator: {type: [string, "null"]}
        course_up_to_date: {type: boolean}
        groups: &members {type: object, additionalProperties: {const: true}}
  employee:
    type: object
    required: [user_id, phone, vpn, session_groups]
    properties:
      vpn: {type: boolean}
      session_groups: *members
