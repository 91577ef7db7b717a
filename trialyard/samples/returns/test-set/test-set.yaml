name: sample-returns
description: The returns desk of an outdoor shop. A model-written sample; the shop and its orders are made up.
environment:
  ends_conversation: [transfer_to_human]
grading:
  # No request at this desk is a reason to change the price list.
  unchanged: [/products]
