# The 15 tasks of Super-NaturalInstructions that SAPT chose, with each one's place in its two
# orders, and the git blob ids of its files at the pinned commit of github.com/circle-hit/SAPT.
task1572_samsum_summary:
  places: [1, 5]
  train: "3c0078026276889174d583593a5234be149b5ff7"
  test: "0bd86bc31f04f042e842e60ba3d7b1137c0479cc"
task363_sst2_polarity_classification:
  places: [2, 8]
  train: "e2a782364f4ee8f451c8abaf981439cb89526979"
  test: "6a7401511cd696db8f7a130d0fb73750408e125f"
task1290_xsum_summarization:
  places: [3, 14]
  train: "f6a601377b76519c99201e9900dab9fb1b2bcc7a"
  test: "e8f2d8dc8b00da1a3a04950ccf5f68e1fa1f276e"
task181_outcome_extraction:
  places: [4, 11]
  train: "68d7c88dfe4694bf13b0fb06900eb6594cff977c"
  test: "d37600f239d695d59a667f2a20d11203e9ef0a5f"
task002_quoref_answer_generation:
  places: [5, 13]
  train: "6d501b89bafa011766d666e853088a57dd6de587"
  test: "121a5b8f6157e75775994273507325b568f8599a"
task1510_evalution_relation_extraction:
  places: [6, 9]
  train: "b14dfa5c9b478b22ef1fd211ff1003e2d67fa523"
  test: "a8f3dfe7a0162c1f23a1ac0fc78407f7a0cde092"
task639_multi_woz_user_utterance_generation:
  places: [7, 4]
  train: "9cc092cada81582414ce7bf6c3bf5e52bf04a2b1"
  test: "340b98f7fad69cd7eed55d21d9c808597984b8d8"
task1729_personachat_generate_next:
  places: [8, 10]
  train: "075a23dc5b49be097c65767c589f9f2a9647bc31"
  test: "25a336fa716f544563d1d3769745dfcfec5c0d36"
task073_commonsenseqa_answer_generation:
  places: [9, 2]
  train: "fd414db0a9d10c22ce55c5a4344ebad0875efaf6"
  test: "50087e8f8e65bd499120070f4c51cbdd9c24db5c"
task1590_diplomacy_text_generation:
  places: [10, 3]
  train: "372e22f4d5f10969227b91832fc0a1d8d4d54bf1"
  test: "493c33005bb33f0a0b55b56fc94756e334b08a2b"
task748_glucose_reverse_cause_event_detection:
  places: [11, 1]
  train: "b20198fc2b701d7ec17841ecb607b012d5eb05ba"
  test: "edda1fe24454f03e49b10ae16f0b1bb3ae588ef6"
task511_reddit_tifu_long_text_summarization:
  places: [12, 12]
  train: "150d13b905a99bfcb35c5d431f1f43d570b2b50c"
  test: "55c419028c4bae49209b872b97ca685dd31be885"
task591_sciq_answer_generation:
  places: [13, 7]
  train: "e35c21d69b6ed90af9401610389648aa5f13b0cd"
  test: "b252d9f3f77a7da05d55b0372c519a1f75c89219"
task1687_sentiment140_classification:
  places: [14, 6]
  train: "14835c25087ae1692d8e838dcc6bdaf4b60baed2"
  test: "8532d173d8b3c2206f62a62ed965ad404c459bc8"
task875_emotion_classification:
  places: [15, 15]
  train: "39043127bd376840dc1080273981eec3af625f19"
  test: "ff9c40d255f6303781117346cd3870941f0c4bee"
