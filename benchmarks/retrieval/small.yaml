# Small catalogues with terse descriptions, as a first integration has. Written and labelled by a model.
# Every text is "English | Chinese". A tool's first line is its description; a line that starts with "=" is an alias;
# the rest are requests that should reach it. No tool fits the requests under `nothing`, or those of another catalogue.
shop:
  order_query:
    - Look up an order's status and details | 查询订单状态和详情
    - Has order A1029 shipped yet? | 订单A1029发货了吗
    - what did I buy last week | 我上周买了什么
    - Did my payment go through for that order? | 那一单付款成功了没有
  order_track:
    - Track a shipment | 查询快递物流轨迹
    - where's my package | 我的包裹到哪儿了
    - When will it be delivered? | 什么时候能送到
    - The courier hasn't moved in three days | 物流三天没更新了
  refund_submit:
    - Submit a refund request | 提交退款申请
    - =money back | 退钱
    - It arrived broken, I want my money back | 收到就是坏的，把钱退给我
    - I'd like to return these shoes | 这双鞋我想退掉
    - refund order 5531 please | 给5531这单退款
  address_change:
    - Change the delivery address | 修改收货地址
    - I moved, send it to my new place | 我搬家了，寄到新家吧
    - I typed the wrong street | 地址填错了
  invoice_issue:
    - Issue an invoice | 开具发票
    - I need a receipt for my company | 公司报销要开个票
    - Can I get a VAT invoice? | 能开增值税专票吗
  stock_check:
    - Check whether a product is in stock | 查询商品库存
    - Do you still have this in size M? | 这件M码还有货吗
    - when will the blue one be available again | 蓝色的什么时候补货
  coupon_list:
    - List the user's coupons | 查询可用优惠券
    - Any discounts I can use? | 有什么折扣可以用
    - has my voucher expired | 我的券过期了吗
  membership_cancel:
    - Cancel a membership | 取消会员自动续费
    - =unsubscribe | 退订
    - Stop charging me every month | 别再每个月扣我钱了
    - I don't want the VIP plan any more | 我不想续VIP了
  human_agent:
    - Transfer to a human agent | 转接人工客服
    - =real person | 转人工
    - Let me talk to someone | 我要找真人说话
    - get me your manager, I want to complain | 我要投诉，叫你们主管来
office:
  meeting_book:
    - Book a meeting room | 预订会议室
    - I need a room for six at 3 pm | 下午三点要一间六个人的房间开会
    - reserve the big conference room on Friday | 周五把大会议室订上
  calendar_list:
    - List calendar events | 查看日程安排
    - What's on tomorrow? | 明天有什么安排
    - am I free on Monday morning | 我周一上午有空吗
  leave_apply:
    - Apply for leave | 提交请假申请
    - =day off | 请假
    - I'm sick and can't come in today | 我生病了今天来不了
    - I want to take next week off | 下周我想休年假
  expense_submit:
    - File an expense claim | 提交费用报销单
    - Reimburse my taxi ride, 86 dollars | 打车花了86块，帮我报一下
    - claim the hotel bill from the trip | 出差的酒店费用要报销
  email_send:
    - Send an email | 发送电子邮件
    - Write to Anna that the report is ready | 给安娜写封信说报告好了
    - mail the minutes to the team | 把纪要发到大家邮箱
  contact_find:
    - Find a colleague in the directory | 在通讯录中查找同事
    - What's Li Wei's phone number? | 李伟的电话是多少
    - who runs the finance department | 财务部负责人是谁
  payslip_get:
    - Get a payslip | 查询工资条
    - How much was I paid in March? | 我三月份发了多少钱
    - how much tax came out of my salary | 我的薪水扣了多少税
  get_weather:
    - Get the weather for a city | 查询城市天气
    - Will it rain in Shanghai tomorrow? | 上海明天会下雨吗
    - how cold is it in Oslo | 奥斯陆现在多少度
  translate:
    - Translate text | 翻译文本
    - How do you say "thank you" in French? | “谢谢”用法语怎么说
    - put this paragraph into Japanese | 把这段话译成日文
ops:
  service_restart:
    - Restart a service | 重启服务
    - bounce the gateway | 把网关重新启动一下
    - nginx is hung, reboot it | nginx卡死了，重启下
  logs_search:
    - Search application logs | 搜索应用日志
    - Any errors in the last hour? | 最近一小时有报错吗
    - find the stack trace for request 8f3a | 找一下请求8f3a的异常堆栈
  metrics_get:
    - Get CPU, memory and disk usage of a host | 获取主机的CPU、内存和磁盘使用率
    - Is db-2 running out of space? | db-2是不是快没空间了
    - how loaded is the web server | web服务器负载高吗
  deploy_rollback:
    - Roll back a deployment | 回滚发布
    - Go back to the previous version | 退回上一个版本
    - undo this morning's release | 撤销今天早上的上线
  password_reset:
    - Reset a user's password | 重置用户密码
    - =locked out | 登不上
    - I can't log in | 我登录不了
    - Tom forgot his credentials | 小王忘了口令
  ticket_create:
    - Create a support ticket | 创建工单
    - Report that the printer is broken | 打印机坏了，帮我报修
    - open an issue for this bug | 给这个故障提个单
  database_backup:
    - Back up a database | 备份数据库
    - take a snapshot of MySQL before the migration | 迁移前给MySQL做个快照
    - dump the production tables | 把生产库导出一份
  oncall_get:
    - Show who is on call | 查询值班人员
    - Who do I page tonight? | 今晚出问题该找谁
    - who has the duty shift this weekend | 这周末谁当班
  add:
    - Add two numbers | 两个数相加
    - What is 17 plus 25? | 17加25等于几
    - sum 3 and 4 | 求3和4的和
nothing:
  - Tell me a joke | 讲个笑话
  - hello | 你好
  - Thanks, that's all | 谢谢，没别的事了
  - Who won the World Cup in 2018? | 2018年世界杯谁赢了
  - Write a poem about autumn | 写一首关于秋天的诗
  - What is the meaning of life? | 人生的意义是什么
  - How do I cook braised pork? | 红烧肉怎么做
  - Explain quantum entanglement | 解释一下量子纠缠
  - What's the capital of Australia? | 澳大利亚的首都是哪里
  - Recommend a good science fiction film | 推荐一部好看的科幻电影
  - Why is the sky blue? | 天空为什么是蓝色的
  - How far away is the moon? | 月球离地球有多远
  - My cat keeps scratching the sofa | 我家猫老是抓沙发
  - Play some jazz | 放点爵士乐
  - Are you a robot? | 你是机器人吗
  - haha ok | 哈哈好的
  - Who wrote Dream of the Red Chamber? | 红楼梦是谁写的
  - How can I lose weight? | 怎样才能减肥
  - Teach me to play the guitar | 教我弹吉他
  - When did the dinosaurs die out? | 恐龙是什么时候灭绝的
  - What will gold be worth next year? | 明年金价会涨吗
  - I feel a bit bored today | 今天有点无聊
  - Which is bigger, Mars or Venus? | 火星和金星哪个大
  - good night | 晚安
  - Please write me a wedding toast | 请帮我写一段婚礼致辞
  - Can you help me name my puppy? | 帮我给小狗起个名字
  - I want to learn to swim | 我想学游泳
  - Tell me a bedtime story | 给我讲个睡前故事
  - I need a recipe for pancakes | 我要一份煎饼的做法
  - Could you sing me a song? | 请给我唱首歌
