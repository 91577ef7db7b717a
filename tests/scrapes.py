"""Reading Prometheus's text format in tests."""

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    @classmethod
    def of(cls, client):
        response = client.get("/metrics")
        assert response.status_code == 200, response.text
        return cls(response.text)

    def find(self, name, **labels):
        wanted = (sample for sample in self.samples if sample.name == f"trialyard_{name}")
        return [sample for sample in wanted if labels.items() <= sample.labels.items()]

    def sum(self, name, **labels):
        """None when there is no such series."""
        found = self.find(name, **labels)
        return sum(sample.value for sample in found) if found else None

    def by(self, label, name, **labels):
        values = {sample.labels[label] for sample in self.find(name, **labels)}
        return {value: self.sum(name, **labels, **{label: value}) for value in values}
