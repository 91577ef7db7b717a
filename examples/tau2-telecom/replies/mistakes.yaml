# Deliberately bad first replies, by subject. Each replaces those parts of the good reply, which is given next.

# A syntax error.
tool toggle_data:
  code: |
    def toggle_data(state)
        return shared.flip(state, "mobile_data", "Mobile data")

# A wrong signature.
tool enable_roaming:
  code: |
    def enable_roaming(state, line):
        state["lines"][line]["roaming_enabled"] = True

# An endless loop.
tool reboot_device:
  code: |
    def reboot_device(state):
        while state["phone"]["registered"]:
            pass

# A random result.
tool run_speed_test:
  code: |
    def run_speed_test(state):
        import random

        return f"Speed test: {random.uniform(200, 300)} Mbps."

# A made-up quote.
tool refuel_data:
  grounds:
    - {rule: The first gigabyte is free., quote: Loyal customers get their first extra gigabyte at no charge.}

faults:
  # It breaks nothing, has no good version, and is dropped.
  - id: battery_low
    description: The battery is nearly flat.
    symptom: The phone warns about its battery.
    setup: [{path: /phone/battery_percent, value: 4}]
  # Its value does not fit the schema.
  - id: old_network_mode
    setup: [{path: /phone/network_mode, value: edge}]
  # The search finds a repair, so it is no hand-off.
  - id: bill_overdue
    handoff: tech_support_manual.md:97

# It names a tool.
story sim_unseated:
  story: You dropped your phone and it has no signal. Ask whether you should use reseat_sim_card.
