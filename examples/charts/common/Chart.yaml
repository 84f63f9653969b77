apiVersion: v1
name: common
version: 0.1.0
description: Templates that the other example charts share
