"""Runs one query over Trino's HTTP protocol, and prints each row as a JSON array."""

import json
import sys
import urllib.request

server, query = sys.argv[1:]
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
opener.addheaders = [("X-Trino-User", "sandbox")]
page = json.load(opener.open(f"{server}/v1/statement", query.encode()))
while True:
    if "error" in page:
        sys.exit(page["error"]["message"])
    for row in page.get("data", []):
        print(json.dumps(row))
    if "nextUri" not in page:
        break
    page = json.load(opener.open(page["nextUri"]))
