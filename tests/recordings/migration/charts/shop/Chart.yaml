apiVersion: v1
name: shop
version: 1.0.0
appVersion: "7"
