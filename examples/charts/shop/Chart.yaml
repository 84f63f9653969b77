apiVersion: v1
name: shop
version: 0.1.0
description: An application whose upgrades migrate its database
