apiVersion: v2
name: podfinalizer
description: Removes Kueue's finalizer from pods that Kueue no longer needs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
