/** A refund service in TypeScript. It hosts its tool until it is stopped. */
import { Reach, ToolError, tool } from "agent-reach-sdk";
import { z } from "zod";

const paidCents = new Map([[9007199254740993n, 12_900]]);

const refundSubmit = tool({
  name: "refund_submit",
  description: "Refund an order to the customer's original payment method.",
  aliases: ["我要退款", "give me my money back"],
  domain: "payments",
  securityLevel: "sensitive",
  dedupeOn: ["order_id"],
  parameters: z.object({
    order_id: z.bigint().describe("The order's number"),
    reason: z.enum(["damaged", "late", "unwanted"]).default("unwanted"),
  }),
  run({ order_id, reason }, { user }) {
    const cents = paidCents.get(order_id);
    if (!cents) throw new ToolError(`Order ${order_id} has nothing left to refund.`);
    paidCents.delete(order_id);
    return { order_id, refunded_cents: cents, to: user?.id, reason };
  },
});

await new Reach().serve([refundSubmit]);
