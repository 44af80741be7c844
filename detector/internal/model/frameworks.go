package model

import (
	"slices"

	"github.com/drover/drover/detector/keyshape"
)

// originless holds globs of the patterns in which well-known frameworks keep what has no origin. It spares the wait for
// evidence, and a pattern that clearly behaves as a cache overrules it.
var originless = []string{
	"*celery-task-meta-*", "*celery-taskset-meta-*", "_kombu.*", "unacked*", // Celery
	"bull:*", "rq:*", "resque:*", "asynq:*", "dramatiq:*", "arq:*", "*horizon:*", // other queues
	"conj:*", "schemes:*", // cacheops
	"*ChronologyProtector*", "*:MWSession:*", "*:limiter:*", "*:throttler:*", // MediaWiki
	"sess:*", "PHPREDIS_SESSION*", "spring:session:*", // sessions
	"rlflx:*", "*rack::attack:*", "request_rate_limiter.*", // rate limiters
}

// MayNameCache reports whether nothing in a pattern's name speaks against a cache.
func MayNameCache(pattern string) bool {
	return !namedOriginless(pattern) && !keyshape.SaysMarker(pattern)
}

func namedOriginless(pattern string) bool {
	return slices.ContainsFunc(originless, func(glob string) bool { return keyshape.Match(glob, []byte(pattern)) })
}
