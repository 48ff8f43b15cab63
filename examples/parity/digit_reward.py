"""A reward command: 1 for a digit of the number's parity, and 0.2 for any other digit."""

import json
import string
import sys

for line in sys.stdin:
    request = json.loads(line)
    answer, number = request["answer"], int(request["row"]["prompt"])
    is_digit = answer in set(string.digits)
    success = is_digit and int(answer) % 2 == number % 2
    reward = 1.0 if success else 0.2 if is_digit else 0.0
    verdict = {"reward": reward, "success": success, "metrics": {"digit": is_digit}}
    print(json.dumps(verdict), flush=True)
