apiVersion: v2
name: drover
description: Watches a Redis cache from outside, and says what is hitting the database and why
type: application
version: 0.1.0
appVersion: dev
