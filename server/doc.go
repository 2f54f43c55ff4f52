// Package server answers a beacon's clients over TCP from an engine. It needs Linux.
//
// A server starts in two steps, because an upstream's clients cannot wait for a replay:
//
//	s, err := server.Listen(options) // binds and relays; changes no file
//	err = s.Open(ctx)                // opens the store, then answers
//	err = s.Close()
//
// A few loops share one epoll set (loops.go). A connection has no goroutine and no lock: whichever
// goroutine has news for it becomes its runner, and takes it as far as it can go without waiting
// (runner.go). So a usual request costs one read, one write and no switch of goroutine, and a
// parked poll has neither a goroutine nor a buffer.
//
// # The way of a Tell
//
//  1. A loop learns that the socket has input, and runs the connection: Server.servePass in
//     loops.go, then conn.run and conn.step in runner.go.
//  2. conn.receive (receive.go) reads until it has a whole request.
//  3. conn.serve (request.go) decrypts it, authenticates its sender and applies the rate limit.
//     conn.executeOrQueue (time_share.go) puts it off if the sender has had its share of the time.
//  4. conn.tell (tell.go) finds the recipients and reserves the sender's allowance. With an upstream
//     the Tell goes through the gate (gate.go), which publishes it from a goroutine. Otherwise
//     conn.submit (write.go) queues it with Engine.Submit, and the connection rests.
//  5. At the end of its pass the loop calls Engine.Lead, or a few passes later if more events wait.
//     The engine decides the Tell, makes it durable, indexes it and wakes the recipients' polls.
//  6. The goroutine that led the commit calls work.done (write.go), and so becomes the runner. After
//     a large batch the loops share those calls, in Engine.Help. conn.answerTell (tell.go) picks the
//     status, and conn.send (send.go) writes the reply.
//
// An ack takes the same way, with conn.ack and conn.answerAck (ack.go) in steps 4 and 6.
//
// In a cluster, a write also says when it arrived (arrival.go), and may have to be checked again
// under newer keys (recheck.go).
//
// # The way of a poll
//
// A poll is a wait, a Ping or a Peek. Steps 1 to 3 are those of a Tell.
//
//  4. conn.startPoll (poll.go) parses it, and conn.answerQuery (query.go) reads the mailbox with
//     Engine.Read or Engine.ReadSince. If there is mail, or the poll may not wait, it replies at once.
//  5. Otherwise conn.park (poll.go) arms an Engine.Watch and reads once more. The connection rests.
//  6. A commit that delivers to the mailbox calls poll.Arrived, which replies from that commit's
//     Tells through conn.answerQuery and conn.send. A large commit leaves the sending to the loops
//     (wakes.go). If the hold ends first, the engine calls poll.Ended, and the reply is whatever
//     a last read finds.
//
// # What keeps one client from taking what belongs to all
//
//	descriptors.go    sockets, beside the store's files
//	accept.go         connections from one address
//	request.go        requests a second, for each mailbox
//	time_share.go     time on the loops, for each mailbox
//	allowance.go      deliveries and acks a day, for each mailbox
//	request_share.go  memory for requests, in all and for each address
//	backlog.go        memory for replies, in all
//	reply_share.go    memory for replies, for each mailbox
//	memory.go         connections and reads at a time, under a limit on memory
//	sweep.go          how long a client may stay idle or slow
//
// The counters behind these are in internal/limit. A command that is not a beacon's leaves the loops
// for a relay to the upstream (relay.go).
//
// # What the operator is told
//
//	metrics.go      counters, for Prometheus
//	history.go      an hour of those, from which samples.go makes charts and problems.go finds what is wrong
//	top.go          who sent, received and was refused the most
//	nondelivery.go  who got nothing, and why
//	forecast.go     when the disk will be full
package server
