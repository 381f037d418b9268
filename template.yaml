AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: trailfold applies GoldenGate's change files from a bucket. See docs/aws.md.

Parameters:
  ChunkBucket:
    Type: String
    Default: ""
    Description: An existing bucket that sends its events to EventBridge. Empty makes a new one.
  ChunkPrefix:
    Type: String
    Default: chunks/
    AllowedPattern: "^([^,*?$]*/)?$"
    ConstraintDescription: must be empty or end in a slash, and hold none of , * ? $
    Description: The folder of the chunks. Every object under it is applied.
  ChunkKeyArn:
    Type: String
    Default: ""
    Description: The KMS key of an existing bucket, if it has one of its own.
  OpenSearchUrl:
    Type: String
    Default: ""
    AllowedPattern: "^(https?://[^@]+)?$"
    ConstraintDescription: must start with https:// or http://, and hold no password
    Description: One address, or several with commas. Empty leaves it to the settings file.
  OpenSearchDomainArn:
    Type: String
    Default: ""
    Description: To sign in with the function's role, the Amazon OpenSearch Service domain.
  OpenSearchSecretArn:
    Type: String
    Default: ""
    Description: To sign in with a password, a secret with the JSON fields username and password.
  SettingsObject:
    Type: String
    Default: ""
    AllowedPattern: "^([a-z0-9.-]+/.+)?$"
    ConstraintDescription: must be BUCKET/KEY, without s3://
    Description: BUCKET/KEY of a trailfold.toml, outside the chunks' folder.
  OtherSecretArns:
    Type: CommaDelimitedList
    Default: ""
    Description: Secrets that the settings file refers to, such as an OCI API key or a Google key.
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
  MemorySize:
    Type: Number
    Default: 1769
    MinValue: 512
    MaxValue: 10240
    Description: Of the apply function, in MB. From 1769 on it has a whole core.
  TimerMinutes:
    Type: Number
    Default: 3
    # The alarms expect a tick in each of their periods.
    AllowedValues: [1, 2, 3, 4, 5]
    Description: Between ticks. To merge less often, set warehouse.merge_seconds in the settings.
  MergeTimeoutSeconds:
    Type: Number
    Default: 170
    MinValue: 60
    MaxValue: 900
    Description: The longest tick. It may exceed the timer's interval, since ticks can overlap.
  LiveConcurrency:
    Type: Number
    Default: 4
    MinValue: 2
    MaxValue: 1000
    Description: The most calls at once for new chunks.
  CatchUpConcurrency:
    Type: Number
    Default: 4
    MinValue: 2
    MaxValue: 64
    Description: The most further calls at once for a backlog, lost events and parts of large chunks.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: To run in a VPC, subnets with routes to S3, SQS, Secrets Manager and the targets.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
  AlarmEmail:
    Type: String
    Default: ""
  LagAlarmSeconds:
    Type: Number
    Default: 900
    MinValue: 1
  DeadSourceSeconds:
    Type: Number
    Default: 900
    MinValue: 0
    Description: Alarm if no change or heartbeat is younger than this. 0 if there are no heartbeats.

Rules:
  OneWayToSignIn:
    Assertions:
      - Assert: !Or
          - !Equals [!Ref OpenSearchDomainArn, ""]
          - !Equals [!Ref OpenSearchSecretArn, ""]
        AssertDescription: Give OpenSearchDomainArn or OpenSearchSecretArn, and not both.
  SubnetsHaveGroups:
    RuleCondition: !Not [Fn::EachMemberEquals: [!Ref SubnetIds, ""]]
    Assertions:
      - Assert: !Not [Fn::EachMemberEquals: [!Ref SecurityGroupIds, ""]]
        AssertDescription: Give SecurityGroupIds with SubnetIds.
  ATarget:
    Assertions:
      - Assert: !Or
          - !Not [!Equals [!Ref OpenSearchUrl, ""]]
          - !Not [!Equals [!Ref SettingsObject, ""]]
        AssertDescription: Give OpenSearchUrl, or a SettingsObject that names a target.

Conditions:
  MakesBucket: !Equals [!Ref ChunkBucket, ""]
  HasChunkKey: !Not [!Equals [!Ref ChunkKeyArn, ""]]
  SignsRequests: !Not [!Equals [!Ref OpenSearchDomainArn, ""]]
  HasPassword: !Not [!Equals [!Ref OpenSearchSecretArn, ""]]
  HasSettings: !Not [!Equals [!Ref SettingsObject, ""]]
  HasOtherSecrets: !Not [!Equals [!Join ["", !Ref OtherSecretArns], ""]]
  IsArm: !Equals [!Ref Architecture, arm64]
  IsX86: !Not [!Condition IsArm]
  InVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  TicksEachMinute: !Equals [!Ref TimerMinutes, "1"]
  HasEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  WatchesSource: !Not [!Equals [!Ref DeadSourceSeconds, "0"]]

Globals:
  Function:
    Runtime: python3.12
    CodeUri: functions/
    Architectures: [!Ref Architecture]
    Layers: [!If [IsArm, !Ref ArmLayer, !Ref X86Layer]]
    # A chain of hand-offs looks like a loop to Lambda. Each call of it moves on, so it ends.
    RecursiveLoop: Allow
    VpcConfig:
      SubnetIds: !If [InVpc, !Ref SubnetIds, []]
      SecurityGroupIds: !If [InVpc, !Ref SecurityGroupIds, []]
    Environment:
      Variables:
        TRAILFOLD_CONFIG: !If [HasSettings, !Sub "s3://${SettingsObject}", ""]
        TRAILFOLD_STATE: !Sub s3://${StateBucket}
        TRAILFOLD_SWEEP_PATHS: !Sub
          - s3://${Bucket}/${ChunkPrefix}
          - Bucket: !If [MakesBucket, !Ref NewChunkBucket, !Ref ChunkBucket]
        TRAILFOLD_SWEEP_CALLS: !Ref CatchUpConcurrency
        TRAILFOLD_FUNCTIONS_NAME: !Ref AWS::StackName
        TRAILFOLD_FUNCTIONS_HAND_OFF: !Ref ErrandQueue
        TRAILFOLD_OPENSEARCH_URL: !Ref OpenSearchUrl
        TRAILFOLD_OPENSEARCH_SIGV4_REGION:
          !If [SignsRequests, !Select [3, !Split [":", !Sub "${OpenSearchDomainArn}:::"]], ""]
        TRAILFOLD_OPENSEARCH_USERNAME:
          !If [HasPassword, !Join ["", ["${aws:", !Ref OpenSearchSecretArn, "#username}"]], ""]
        TRAILFOLD_OPENSEARCH_PASSWORD:
          !If [HasPassword, !Join ["", ["${aws:", !Ref OpenSearchSecretArn, "#password}"]], ""]

Resources:
  # Buckets. The state has one of its own, so that no write of ours raises an event.

  NewChunkBucket:
    Type: AWS::S3::Bucket
    Condition: MakesBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      NotificationConfiguration:
        EventBridgeConfiguration:
          EventBridgeEnabled: true

  StateBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain

  # Queues. Errands have their own, so that a backlog never stands in front of a new chunk.

  ChunkRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created]
        detail:
          bucket:
            name: [!If [MakesBucket, !Ref NewChunkBucket, !Ref ChunkBucket]]
          object:
            key: [wildcard: !Sub "${ChunkPrefix}*"]
      Targets:
        - Id: queue
          Arn: !GetAtt EventQueue.Arn

  EventQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 900
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt FailedQueue.Arn
        maxReceiveCount: 5

  EventQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref EventQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: events.amazonaws.com
            Action: sqs:SendMessage
            Resource: !GetAtt EventQueue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn: !GetAtt ChunkRule.Arn

  ErrandQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 900
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt FailedQueue.Arn
        maxReceiveCount: 5

  FailedQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  # Functions

  ArmLayer:
    Type: AWS::Serverless::LayerVersion
    Condition: IsArm
    Properties:
      LayerName: !Sub ${AWS::StackName}-arm64
      ContentUri: dist/layer/arm64/
      CompatibleArchitectures: [arm64]
      CompatibleRuntimes: [python3.12]

  X86Layer:
    Type: AWS::Serverless::LayerVersion
    Condition: IsX86
    Properties:
      LayerName: !Sub ${AWS::StackName}-x86_64
      ContentUri: dist/layer/x86_64/
      CompatibleArchitectures: [x86_64]
      CompatibleRuntimes: [python3.12]

  ApplyFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: lambda_apply.handler
      MemorySize: !Ref MemorySize
      Timeout: 300
      Role: !GetAtt ApplyRole.Arn
      LoggingConfig:
        LogGroup: !Ref Logs
      Events:
        Chunks:
          Type: SQS
          Properties:
            Queue: !GetAtt EventQueue.Arn
            BatchSize: 50
            MaximumBatchingWindowInSeconds: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig:
              MaximumConcurrency: !Ref LiveConcurrency
        Errands:
          Type: SQS
          Properties:
            Queue: !GetAtt ErrandQueue.Arn
            # Each is a whole call's work.
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig:
              MaximumConcurrency: !Ref CatchUpConcurrency

  MergeFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: lambda_merge.handler
      MemorySize: 1024
      Timeout: !Ref MergeTimeoutSeconds
      Role: !GetAtt MergeRole.Arn
      LoggingConfig:
        LogGroup: !Ref Logs
      # The next tick is the retry.
      EventInvokeConfig:
        MaximumRetryAttempts: 0
        MaximumEventAgeInSeconds: 180
      Events:
        Timer:
          Type: Schedule
          Properties:
            Schedule: !If [TicksEachMinute, rate(1 minute), !Sub "rate(${TimerMinutes} minutes)"]

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: 30

  # Rights

  CommonPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt Logs.Arn
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !Sub
              - arn:${AWS::Partition}:s3:::${Bucket}
              - Bucket: !If [MakesBucket, !Ref NewChunkBucket, !Ref ChunkBucket]
            Condition:
              StringLike:
                s3:prefix: !Sub ${ChunkPrefix}*
          # For all of the bucket, or S3 would answer 403 for an object that is not there yet.
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt StateBucket.Arn
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject]
            Resource:
              - !Sub ${StateBucket.Arn}/tables/*
              - !Sub ${StateBucket.Arn}/timer/*
          - Effect: Allow
            Action: sqs:SendMessage
            Resource: !GetAtt ErrandQueue.Arn
          # Lambda asks for this, and its own policy for network interfaces lacks it.
          - !If
            - InVpc
            - Effect: Allow
              Action: ec2:DescribeSubnets
              Resource: "*"
            - !Ref AWS::NoValue
          - !If
            - HasSettings
            - Effect: Allow
              Action: s3:GetObject
              Resource: !Sub arn:${AWS::Partition}:s3:::${SettingsObject}
            - !Ref AWS::NoValue
          - !If
            - HasPassword
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: !Ref OpenSearchSecretArn
            - !Ref AWS::NoValue
          - !If
            - HasOtherSecrets
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: !Ref OtherSecretArns
            - !Ref AWS::NoValue

  ApplyRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: lambda.amazonaws.com
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Ref CommonPolicy
        - !If
          - InVpc
          - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaENIManagementAccess
          - !Ref AWS::NoValue
      Policies:
        - PolicyName: apply
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: [!GetAtt EventQueue.Arn, !GetAtt ErrandQueue.Arn]
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub
                  - arn:${AWS::Partition}:s3:::${Bucket}/${ChunkPrefix}*
                  - Bucket: !If [MakesBucket, !Ref NewChunkBucket, !Ref ChunkBucket]
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${StateBucket.Arn}/history/*
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub ${StateBucket.Arn}/dead-letters/*
                  - !Sub ${StateBucket.Arn}/history/*
                  - !Sub ${StateBucket.Arn}/pending/*
                  - !Sub ${StateBucket.Arn}/receipts/*
                  # For a Spark cluster that reads the state bucket.
                  - !Sub ${StateBucket.Arn}/trailfold-stage/*
              - Effect: Allow
                Action: s3:DeleteObject
                Resource:
                  - !Sub ${StateBucket.Arn}/dead-letters/@views/*
                  - !Sub ${StateBucket.Arn}/receipts/*
                  - !Sub ${StateBucket.Arn}/timer/v1/doctor-*
              - !If
                - SignsRequests
                - Effect: Allow
                  Action: [es:ESHttpGet, es:ESHttpPut, es:ESHttpPost, es:ESHttpDelete]
                  Resource: !Sub ${OpenSearchDomainArn}/*
                - !Ref AWS::NoValue
              - !If
                - HasChunkKey
                - Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Ref ChunkKeyArn
                - !Ref AWS::NoValue

  MergeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: lambda.amazonaws.com
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Ref CommonPolicy
        - !If
          - InVpc
          - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaENIManagementAccess
          - !Ref AWS::NoValue
      Policies:
        - PolicyName: merge
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # It writes to pending/ to ask for a replay, after a merge whose outcome is unknown.
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource:
                  - !Sub ${StateBucket.Arn}/pending/*
                  - !Sub ${StateBucket.Arn}/history/@stats/*
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${StateBucket.Arn}/history/@pauses.json
              - Effect: Allow
                Action: s3:DeleteObject
                Resource:
                  - !Sub ${StateBucket.Arn}/tables/*/stage/*
                  - !Sub ${StateBucket.Arn}/trailfold-stage/*

  # Alarms. docs/runbook.md says what to do about each.

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties:
      TopicArn: !Ref AlarmTopic
      Protocol: email
      Endpoint: !Ref AlarmEmail

  LagAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Changes are written long after their commit.
      Namespace: trailfold
      MetricName: LagSeconds
      Dimensions: [{Name: pipeline, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref LagAlarmSeconds
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  WarehouseLagAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Staged changes wait long for their merge.
      Namespace: trailfold
      MetricName: WarehouseLagSeconds
      Dimensions: [{Name: pipeline, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref LagAlarmSeconds
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A row could not be stored. Run trailfold dead-letters.
      Namespace: trailfold
      MetricName: DeadLetters
      Dimensions: [{Name: pipeline, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  WaitingChunksAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A chunk has long been waiting, as when a target is down.
      Namespace: trailfold
      MetricName: LongestWaitSeconds
      Dimensions: [{Name: pipeline, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref LagAlarmSeconds
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  FailingChunksAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A chunk fails each time that it is tried.
      Namespace: trailfold
      MetricName: ChunksFailing
      Dimensions: [{Name: pipeline, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  SilentTimerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: No tick has ended well for 15 minutes.
      Namespace: trailfold
      MetricName: GoodTicks
      Dimensions: [{Name: pipeline, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  DeadSourceAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: WatchesSource
    Properties:
      AlarmDescription: Neither changes nor heartbeats arrive.
      Namespace: trailfold
      MetricName: SourceAgeSeconds
      Dimensions: [{Name: pipeline, Value: !Ref AWS::StackName}]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref DeadSourceSeconds
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  FailedQueueAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A message failed five times. The sweep goes on trying its chunks.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt FailedQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "properties": {
            "title": "Changes", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
              ["trailfold", "ChangesRead", "pipeline", "${AWS::StackName}"],
              ["trailfold", "ChangesWritten", "pipeline", "${AWS::StackName}"],
              ["trailfold", "ChangesFolded", "pipeline", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "properties": {
            "title": "Seconds behind", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
              ["trailfold", "LagSeconds", "pipeline", "${AWS::StackName}"],
              ["trailfold", "LongestWaitSeconds", "pipeline", "${AWS::StackName}"],
              ["trailfold", "WarehouseLagSeconds", "pipeline", "${AWS::StackName}"],
              ["trailfold", "SecondsSinceMerge", "pipeline", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "properties": {
            "title": "Seconds since the source was heard", "region": "${AWS::Region}", "stat": "Minimum", "metrics": [
              ["trailfold", "SourceAgeSeconds", "pipeline", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "properties": {
            "title": "Faults and signs of life", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
              ["trailfold", "DeadLetters", "pipeline", "${AWS::StackName}"],
              ["trailfold", "ChunksFailed", "pipeline", "${AWS::StackName}"],
              ["trailfold", "Heartbeats", "pipeline", "${AWS::StackName}"],
              ["trailfold", "GoodTicks", "pipeline", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "properties": {
            "title": "Sweep", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
              ["trailfold", "ChunksSwept", "pipeline", "${AWS::StackName}"],
              ["trailfold", "ChunksWaiting", "pipeline", "${AWS::StackName}"],
              ["trailfold", "ChunksFailing", "pipeline", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "properties": {
            "title": "Queued messages", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${EventQueue.QueueName}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${ErrandQueue.QueueName}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${FailedQueue.QueueName}"]]}}
        ]}

Outputs:
  ChunkLocation:
    Description: Where GoldenGate must upload.
    Value: !Sub
      - s3://${Bucket}/${ChunkPrefix}
      - Bucket: !If [MakesBucket, !Ref NewChunkBucket, !Ref ChunkBucket]
  State:
    Description: For the commands' --state.
    Value: !Sub s3://${StateBucket}
  ApplyFunction:
    Value: !Ref ApplyFunction
  ApplyRole:
    Description: With fine-grained access control, map this to a role in the domain.
    Value: !GetAtt ApplyRole.Arn
  AlarmTopic:
    Value: !Ref AlarmTopic
  Dashboard:
    Value: !Ref Dashboard
