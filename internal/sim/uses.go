package sim

import (
	"strconv"
	"time"

	"github.com/drover/drover/collector"
)

// besideCache plays a use of Redis that has no origin behind it, next to a healthy cache.
func besideCache(use func(w *world, client func() *conn)) func(*world) {
	return func(w *world) {
		w.cache().shop()
		hosts := w.fleet(w.count(1, 12), pick(w, multiplexed, pooled))
		use(w, func() *conn { return w.take(pick(w, hosts...)) })
		w.play(w.between(15*second, 25*second))
	}
}

func scripted(op collector.Op) command { return command{op: op, flags: collector.Scripted} }

// scriptedLimiter is rate-limiter-flexible.
func scriptedLimiter(w *world, client func() *conn) {
	prefix, users, window, rate := pick(w, "rlflx:", "throttle:", "api:"), int(w.number(3, 2000)), pick(w, second, 5*second, time.Minute), w.number(80, 300)
	w.note("limiter=%s users=%d window=%v rate=%.0f", prefix, users, window, rate)
	w.traffic(rate, func() {
		c, e := client(), w.key(prefix+strconv.Itoa(w.IntN(users)))
		w.do(c, e, command{op: collector.OpSet, flags: collector.Scripted | collector.IfAbsent, class: collector.ClassFlag, size: 1, ttl: window})
		w.do(c, e, scripted(collector.OpUpdate))
		w.do(c, e, scripted(collector.OpInspect))
	})
}

// fixedWindow counts in a key for each user and slot, and all of them expire as the slot ends.
func fixedWindow(w *world, client func() *conn) {
	prefix, users, window, rate := pick(w, "rate:", "quota:", "hits:"), int(w.number(3, 1500)), pick(w, second, 5*second, 10*second), w.number(100, 400)
	w.note("limiter=%s users=%d window=%v rate=%.0f", prefix, users, window, rate)
	w.traffic(rate, func() {
		slot := int64(w.now) / int64(window)
		c, e := client(), w.key(prefix+strconv.Itoa(w.IntN(users))+":"+strconv.FormatInt(slot, 10))
		w.get(c, e)
		w.after(w.between(100*time.Microsecond, 2*ms), func() {
			w.do(c, e, command{op: collector.OpUpdate})
			w.expire(c, e, max(ms, collector.Time((slot+1)*int64(window)).Sub(w.now)))
		})
	})
}

// locks is Redlock on a few resources, and a leader's lock that the others keep trying for.
func locks(w *world, client func() *conn) {
	prefix, resources, hold, rate := pick(w, "locks:order:", "redlock:", "res:"), int(w.number(1, 200)), w.scale(5*ms, 500*ms), w.number(40, 250)
	ttl := (2*hold + w.scale(second, 30*second)).Round(second)
	w.note("lock=%s resources=%d hold=%v ttl=%v rate=%.0f", prefix, resources, hold, ttl, rate)
	w.traffic(rate, func() {
		c, e := client(), w.key(prefix+strconv.Itoa(w.IntN(resources)))
		if w.do(c, e, scripted(collector.OpProbe)) {
			return
		}
		w.do(c, e, command{op: collector.OpSet, flags: collector.Scripted, size: 32, ttl: ttl})
		w.after(w.between(hold/2, hold), func() {
			w.do(c, e, scripted(collector.OpRead))
			w.do(c, e, scripted(collector.OpDelete))
		})
	})
	leader, term := w.key("scheduler:leader"), w.scale(second, 5*second)
	w.traffic(w.number(10, 100), func() { w.claim(client(), leader, term) })
}

// sessions is connect-redis. Now and then a browser brings the cookie of a session long gone.
func sessions(w *world, client func() *conn) {
	prefix, users, ttl, rate := pick(w, "sess:", "session:", "s:"), w.count(100, 2000), w.lifetime(time.Minute), w.number(80, 400)
	w.note("sessions=%s users=%d ttl=%v rate=%.0f", prefix, users, ttl, rate)
	for id := range users {
		w.preload(w.key(prefix+digest(id)), collector.ClassData, 200, w.between(ttl/2, ttl))
	}
	save := command{op: collector.OpSet, size: 200, ttl: ttl}
	w.traffic(rate, func() {
		c, e := client(), w.key(prefix+digest(w.IntN(users)))
		w.get(c, e)
		w.after(w.scale(2*ms, 100*ms), func() { w.do(c, e, pick(w, save, command{op: collector.OpExpire, ttl: ttl})) })
	})
	w.traffic(w.number(2, 40), func() {
		c := client()
		if w.chance(0.2) {
			w.get(c, w.key(prefix+digest(-1-w.IntN(firstAbsent))))
		}
		w.do(c, w.key(prefix+digest(users)), save)
		users++
	})
}

// idempotency looks for a request's key, claims it, and stores the answer.
func idempotency(w *world, client func() *conn) {
	prefix, ttl, work, rate := pick(w, "idem:", "idempotency:", "req:"), w.lifetime(time.Minute), w.scale(5*ms, second), w.number(40, 300)
	w.note("idempotency=%s work=%v rate=%.0f", prefix, work, rate)
	id := 0
	w.traffic(rate, func() {
		id++
		c, e := client(), w.key(prefix+uuid(id))
		w.get(c, e)
		w.claim(c, e, 30*second)
		w.after(w.between(work/2, work), func() { w.do(c, e, command{op: collector.OpSet, size: 300, ttl: ttl}) })
	})
}

// flags are switches that are read on every request, and are mostly not set.
func flags(w *world, client func() *conn) {
	prefix, read, rate := pick(w, "flag:", "feature:", "killswitch:"), pick(w, collector.OpRead, collector.OpProbe), w.number(50, 550)
	names := []string{"maintenance", "new-checkout", "read-only", "dark-mode"}[:w.count(1, 4)]
	w.note("flags=%s×%d exists=%t rate=%.0f", prefix, len(names), read == collector.OpProbe, rate)
	w.traffic(rate, func() { w.do(client(), w.key(prefix+pick(w, names...)), command{op: read}) })
	if len(names) > 1 && w.chance(0.5) {
		w.note("one is switched on")
		w.after(w.between(second, 10*second), func() {
			w.do(w.loner(), w.key(prefix+names[1]), command{op: collector.OpSet, class: collector.ClassFlag, size: 1})
		})
	}
}

// denylist checks every token, and now and then revokes one that it has just checked.
func denylist(w *world, client func() *conn) {
	prefix, read, rate := pick(w, "revoked:", "jwt:deny:", "bl:"), pick(w, collector.OpRead, collector.OpProbe), w.number(50, 550)
	tokens, revoked := int(w.number(200, 100000)), pick(w, 0, 0.002, 0.01)
	w.note("denylist=%s tokens=%d revoked=%g exists=%t rate=%.0f", prefix, tokens, revoked, read == collector.OpProbe, rate)
	w.traffic(rate, func() {
		c, e := client(), w.key(prefix+uuid(w.IntN(tokens)))
		if !w.do(c, e, command{op: read}) && w.chance(revoked) {
			w.after(5*ms, func() { w.do(c, e, command{op: collector.OpSet, class: collector.ClassFlag, size: 1, ttl: time.Hour}) })
		}
	})
}

// scriptedQueue is BullMQ.
func scriptedQueue(w *world, client func() *conn) {
	prefix, work, rate := "bull:"+pick(w, "mail", "q", "thumbnails")+":", w.scale(5*ms, 500*ms), w.number(20, 70)
	w.note("queue=%s work=%v rate=%.0f", prefix, work, rate)
	id := 0
	run := func(c *conn, op collector.Op, name string) {
		w.do(c, w.key(prefix+name), command{op: op, flags: collector.Scripted, size: 40, part: uint16(w.Uint32())})
	}
	w.traffic(rate, func() {
		id++
		job, producer, worker := strconv.Itoa(id), client(), client()
		run(producer, collector.OpUpdate, "id")
		run(producer, collector.OpProbe, job)
		run(producer, collector.OpAdd, job)
		run(producer, collector.OpAdd, "wait")
		w.after(w.between(ms, 20*ms), func() {
			run(worker, collector.OpRead, "delayed")
			run(worker, collector.OpRead, "limiter")
			run(worker, collector.OpUpdate, "wait")
			w.do(worker, w.key(prefix+job+":lock"), command{op: collector.OpSet, flags: collector.Scripted, size: 36, ttl: 30 * second})
			run(worker, collector.OpRead, job)
			w.after(work, func() {
				run(worker, collector.OpRead, job+":lock")
				run(worker, collector.OpDelete, job+":lock")
				run(worker, collector.OpDelete, job)
			})
		})
	})
}

// taskQueue is Celery: a worker looks for a task's result before it stores one.
func taskQueue(w *world, client func() *conn) {
	work, rate := w.scale(5*ms, second), w.number(30, 150)
	w.note("work=%v rate=%.0f", work, rate)
	queue, id := w.key("celery"), 0
	w.traffic(rate, func() {
		id++
		result, producer, worker := w.key("celery-task-meta-"+uuid(id)), client(), client()
		w.do(producer, queue, command{op: collector.OpAdd, size: 700, part: uint16(w.Uint32())})
		w.do(worker, queue, command{op: collector.OpUpdate})
		w.get(producer, result)
		w.after(w.between(work/2, work), func() {
			w.get(worker, result)
			w.do(worker, result, command{op: collector.OpSet, size: 200, ttl: 24 * time.Hour})
		})
	})
	w.traffic(1, func() { w.claim(client(), w.key("unacked_mutex"), 5*time.Minute) })
}

// heartbeats is Sidekiq: processes that began together beat together, and count in a key for the day.
func heartbeats(w *world, client func() *conn) {
	workers, every := int(w.number(10, 600)), pick(w, 2*second, 5*second, 10*second)
	w.note("workers=%d every=%v", workers, every)
	for i := range workers {
		c, e := client(), w.key("worker:"+digest(i)[:12])
		var beat func()
		beat = func() {
			w.do(c, e, command{op: collector.OpProbe})
			w.do(c, e, command{op: collector.OpAdd, size: 120, part: 1})
			w.expire(c, e, time.Minute)
			w.after(every, beat)
		}
		w.after(w.between(0, second), beat)
	}
	w.traffic(w.number(20, 200), func() {
		w.do(client(), w.key("stat:processed:"+w.now.UTC().Format(time.DateOnly)), command{op: collector.OpUpdate})
	})
}
