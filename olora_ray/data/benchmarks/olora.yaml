# The 15 tasks of the O-LoRA benchmark and its six orders (Wang et al., 2023).
# The instructions are benchmark data: comparable scores need them character for character.
# `passage` is a regular expression whose group is the part of a row that other rows may share,
# and that is shortened when a prompt is too long. Without one, it is the whole row.

instructions:
  NLI: What is the logical relationship between the "sentence 1" and the "sentence 2"? Choose one from the option.
  SC: What is the sentiment of the following paragraph? Choose one from the option.
  TC: What is the topic of the following paragraph? Choose one from the option.
  QQP: Whether the "first sentence" and the "second sentence" have the same meaning? Choose one from the option.
  BoolQA: According to the following passage, is the question true or false? Choose one from the option.
  MultiRC: According to the following passage and question, is the candidate answer true or false? Choose one from the option.
  WiC: Given a word and two sentences, whether the word is used with the same sense in both sentence? Choose one from the option.
  COPA: ""

tasks:
  MNLI: {family: NLI, passage: '^sentence 1: (.*)\nsentence 2:'}
  CB: {family: NLI, passage: '^sentence 1: (.*)\nsentence 2:'}
  RTE: {family: NLI, passage: '^sentence 1: (.*)\nsentence 2:'}
  yelp: {family: SC}
  amazon: {family: SC}
  SST-2: {family: SC}
  IMDB: {family: SC}
  dbpedia: {family: TC}
  agnews: {family: TC}
  yahoo: {family: TC}
  QQP: {family: QQP}
  BoolQA: {family: BoolQA, passage: '\npassage: (.*)'}
  MultiRC: {family: MultiRC, passage: '^paragraph: (.*)\nquestion:'}
  WiC: {family: WiC}
  COPA: {family: COPA, lists_options: false}

orders:
  1: [dbpedia, amazon, yahoo, agnews]
  2: [dbpedia, amazon, agnews, yahoo]
  3: [yahoo, amazon, agnews, dbpedia]
  4: [MNLI, CB, WiC, COPA, QQP, BoolQA, RTE, IMDB, yelp, amazon, SST-2, dbpedia, agnews, MultiRC, yahoo]
  5: [MultiRC, BoolQA, WiC, MNLI, CB, COPA, QQP, RTE, IMDB, SST-2, dbpedia, agnews, yelp, amazon, yahoo]
  6: [yelp, amazon, MNLI, CB, COPA, QQP, RTE, IMDB, SST-2, dbpedia, agnews, yahoo, MultiRC, BoolQA, WiC]
