"""Starts a server, and ends with 0 once it answers: URL BODY COMMAND... A body makes a POST."""

import subprocess
import sys
import time
import urllib.error
import urllib.request

url, body, *command = sys.argv[1:]
request = urllib.request.Request(url, body.encode() or None, {"Content-Type": "application/json"})
server = subprocess.Popen(command)
deadline, problem = time.monotonic() + 90, "it ended"
while server.poll() is None and time.monotonic() < deadline:
    try:
        urllib.request.urlopen(request, timeout=60)
        sys.exit(0)
    except OSError as error:
        problem = str(error)
        if isinstance(error, urllib.error.HTTPError) and error.code == 500:
            break
    time.sleep(0.5)
time.sleep(1)  # for the server to log why
sys.exit(problem)
