format: 1
extends: softhebb
conditions:
  instar: {reference: softhebb, rule: "rules.py:instar", activity: competitive}
