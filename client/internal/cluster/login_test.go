package cluster

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRefusalIsRetriedOnlyWhileThePasswordMayBeNews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		want := func(who *identity, address string, news bool, why string) {
			t.Helper()
			if who.mayBeNews(address) != news {
				t.Errorf("news is %v, although %s", !news, why)
			}
		}
		who := newIdentity(Config{})
		want(who, "b", false, "no broker has taken it")
		who.taken("a")
		want(who, "b", true, "another has just taken it")
		want(who, "a", false, "this broker took it before")
		want(who, "b", false, "a broker that knew it has dropped it")

		who = newIdentity(Config{})
		who.taken("a")
		time.Sleep(newsTime)
		who.taken("c")
		want(who, "b", false, "it is old")
	})
}

func TestServerCannotChooseTheCostOrSkipItsProof(t *testing.T) {
	who := newIdentity(Config{User: "alice", Password: func() string { return "secret" }, Mechanism: "SCRAM-SHA-256"})
	for iterations, want := range map[string]string{"2000000000": "the limit is", "1": "too few", "4096": "validation failed"} {
		conversation := who.scram.NewConversation()
		first, _ := step(conversation, "")
		_, nonce, _ := strings.Cut(first, ",r=")
		_, err := step(conversation, "r="+nonce+"x,s=c2FsdA==,i="+iterations)
		if err == nil {
			_, err = step(conversation, "v=AAAA")
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s iterations gave %v", iterations, err)
		}
	}
}
