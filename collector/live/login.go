package live

import (
	"cmp"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector/login"
)

// Credentials supply what an address leaves out. The files are read for every connection.
type Credentials login.Credentials

// credentialsError is a fault in drover's own files, not in the server.
type credentialsError struct{ error }

func (e credentialsError) Unwrap() error { return e.error }

// Check reports whether the files can be used.
func (c Credentials) Check() error { return c.Login(&redis.Options{}) }

// Login is for Options.Login.
func (c Credentials) Login(server *redis.Options) (err error) {
	given := login.Credentials(c)
	server.Username = cmp.Or(server.Username, c.User)
	if server.Password == "" {
		if server.Password, err = given.ReadPassword("redis"); err != nil {
			return credentialsError{err}
		}
	}
	if server.Network != "unix" && given.WantsTLS() {
		if server.TLSConfig, err = given.TLS("redis", server.TLSConfig); err != nil {
			return credentialsError{err}
		}
	}
	return nil
}
