package kafkaapi

import "github.com/sluicemq/sluice/auth"

// become makes caller the one for whom the connection's requests are done from now on.
func (c *conn) become(caller *auth.Caller) {
	c.caller, c.ctx = caller, auth.WithCaller(c.life, caller)
}

// noteClientID keeps the caller in step with the name in a request's header, which seldom changes.
func (c *conn) noteClientID(clientID []byte) {
	if c.caller.ClientID != string(clientID) {
		c.become(c.caller.Named(string(clientID)))
	}
}
