# The `constraints` space, and the training recipe: how much each task may learn.
kinds:  # With a small budget, stagewise tries the first ones.
  kfac: {constraint: kfac, lambda1: {log: [10, 1000]}}
  nullspace: {projection: nullspace, energy: {choice: [0.7, 0.8, 0.9, 0.95, 0.99]}, constraint: olora, lambda1: 0}
  olora: {constraint: olora, lambda1: {log: [0.05, 500], zero: true}}
  inflora: {projection: inflora, energy: {choice: [0.7, 0.8, 0.9, 0.95, 0.99]}, constraint: olora, lambda1: 0}
  nlora: {constraint: nlora, lambda1: {log: [0.000001, 0.01]}}  # it sums over every entry of ΔW
  ella: {constraint: ella, lambda1: {log: [1, 10000]}}
  clora: {constraint: clora, lambda1: {log: [0.01, 100]}}
lambda2: {log: [0.005, 0.5], zero: true}
rank: {choice: [2, 4, 8, 16]}
learning_rate: {log: [0.0001, 0.01]}
epochs: {choice: [1, 2, 4]}
lr_schedule: {choice: [constant, linear, cosine]}
warmup: {choice: [0, 0.1]}
weight_decay: {choice: [0, 0.1]}
optimizer: {choice: [adamw, adafactor]}  # sgd needs rates far above this range
max_steps: {choice: [null, 128]}  # the same number of steps for every task, in place of epochs
target_modules: {choice: [[q, v], all-linear]}
