name: intake
steps:
  - name: detect
    prompt: |
      This message reached a builders' merchant. Does it place a new order for goods?
      A question, a complaint, a cancellation or an advertisement does not.

      <message>
      {{ input }}
      </message>
    schema: detect.schema.json
  - {name: extract, when: steps.detect.is_request, prompt_file: extract.md, schema: form.schema.json}
  - {name: verify, code: "verify.py:check"}
