# Undoes patch.yaml, with `kubectl patch --patch-file`.
spec:
  template:
    spec:
      containers:
        - name: podfinalizer
          $patch: delete
