openapi: 3.0.1
info: {title: 商城开放平台, version: "1.0"}
servers: [{url: "https://shop.example/open"}]
paths:
  /order/query:
    post:
      summary: 查询订单
      description: 根据订单号查询订单的状态和金额
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [order_id]
              properties:
                order_id: {type: string, description: 订单号}
      responses: &replies
        200:
          description: 成功时 code 为 0
          content:
            application/json:
              schema:
                properties:
                  code: {type: integer}
                  msg: {type: string}
                  data: {type: object}
  /order/address:
    post:
      summary: 修改收货地址
      requestBody:
        required: yes
        content:
          application/json:
            schema:
              required: [order_id, address]
              properties:
                order_id: {type: string, description: 订单号}
                address: {type: string, description: 新地址, maxLength: 200}
                notify: {type: string, enum: [yes, no], default: no}
      responses: *replies
  /order/refund:
    post:
      summary: 申请退款
      description: 为订单发起退款，款项原路退回
      requestBody:
        required: true
        content:
          application/json:
            schema:
              required: [order_id, reason]
              properties:
                order_id: {type: string, description: 订单号}
                reason: {type: string, description: 退款原因}
      responses: *replies
