name: intake
description: Model-written orders to a builders' merchant, with model-labelled fields.
fields:
  quantity: number
  delivery_date: date
