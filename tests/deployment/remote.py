"""Talking to a service that Compose or Helm has started."""

import httpx2

from tests.service import INPUT_PRICE, OUTPUT_PRICE, Service


class Remote(Service):
    """Only the methods that use the API work."""

    def __init__(self, url, token):
        self.url = url
        self.http = self.client(token)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()

    def client(self, token):
        # A connection for each request, as the replica that had the last may be gone.
        headers = {"Authorization": f"Bearer {token}", "Connection": "close"}
        return httpx2.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)


def provider_at(host, port):
    return f"""
[providers.local]
kind = "openai"
base_url = "http://{host}:{port}/v1"
api_key_env = "LOCAL_API_KEY"
prices.m = {{input = {INPUT_PRICE}, output = {OUTPUT_PRICE}}}

[webhooks.pager]
url = "http://127.0.0.1:9/"
secret_env = "PAGER_SECRET"
"""
