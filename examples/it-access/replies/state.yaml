# Invented sample data. The laptop is U100's, who can open everything that their role needs.
roles: {accountant: [staff, finance], designer: [staff]}
applications: {wiki: staff, ledger: finance}
groups: [staff, finance, administrators]
accounts:
  U100:
    user_id: U100
    email: noor.haddad@example.com
    role: accountant
    end_date: "2026-12-31"
    lock: null
    password_expired: false
    reset_link_sent: false
    authenticator: phone-2
    course_up_to_date: true
    groups: {staff: true, finance: true}
  U101:
    user_id: U101
    email: eli.brandt@example.com
    role: designer
    end_date: null
    lock: null
    password_expired: false
    reset_link_sent: false
    authenticator: phone-7
    course_up_to_date: false
    groups: {staff: true}
employee: {user_id: U100, phone: phone-2, vpn: true, session_groups: {staff: true, finance: true}}
