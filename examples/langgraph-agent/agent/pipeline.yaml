name: bookshop-agent
steps:
  - name: agent
    entrypoint: agent:respond
    models: {gpt-4o-mini: triage, gpt-4o: act}
    database: shop.db
