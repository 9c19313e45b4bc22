apiVersion: v2
name: evenkeel
description: A serverless platform for Kubernetes controllers
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.30.0-0'
