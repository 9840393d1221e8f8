package lag

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const (
	// Timeout bounds an exchange, with its dial.
	Timeout = 2 * time.Second
	// maxQuestions bounds one message, and maxMessage has room for that many.
	maxQuestions = 200_000
	maxMessage   = maxQuestions * 64
	// maxExchanges bounds those that a leader serves at once. It turns further ones away.
	maxExchanges = 256
)

// ask returns a leader's answers, one for each question.
func (m Meter) ask(ctx context.Context, leader *metadata.Broker, questions *clusterv1.LagQuestions) ([]*clusterv1.LagAnswer, error) {
	if leader.ID == m.Node {
		return m.Local.Answer(questions).GetAnswers(), nil
	}
	conn, err := m.Dial(ctx, leader.ID, leader.PeerAddress)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var answers clusterv1.LagAnswers
	if _, err = protodelim.MarshalTo(conn, questions); err == nil {
		err = read(conn, &answers)
	}
	switch got, want := len(answers.GetAnswers()), len(questions.GetQuestions()); {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("waited %s", Timeout)
	case err != nil:
		return nil, err
	case got != want:
		return nil, fmt.Errorf("got %d answers to %d questions", got, want)
	}
	return answers.GetAnswers(), nil
}

// Serve answers coordinators until ctx ends. It closes the listener.
func (l *Leader) Serve(ctx context.Context, listener net.Listener) {
	var exchanges sync.WaitGroup
	defer exchanges.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	slots := make(chan struct{}, maxExchanges)
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		select {
		case slots <- struct{}{}:
			exchanges.Go(func() {
				defer func() { <-slots }()
				l.exchange(ctx, conn)
			})
		default:
			_ = conn.Close()
		}
	}
}

// exchange reports no failure: it is the coordinator that tells its caller.
func (l *Leader) exchange(ctx context.Context, conn net.Conn) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var questions clusterv1.LagQuestions
	if read(conn, &questions) == nil {
		_, _ = protodelim.MarshalTo(conn, l.Answer(&questions))
	}
}

func read(conn net.Conn, message proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: maxMessage}.UnmarshalFrom(bufio.NewReader(conn), message)
}
