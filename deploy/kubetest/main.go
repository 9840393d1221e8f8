// Command kubetest is the load of `make test-k8s`: the clients of `sluice chaos`, in a pod beside the cluster.
// This package's tests check the manifests, and drive that run from outside.
//
//	kubetest run BROKERS   writes and reads until it is stopped
//	kubetest lap           prints, as JSON, how the writes since the last lap fared
//	kubetest verdict       ends the load, and prints the findings of its history
//
// The last two ask the first over loopback, so that the driver needs nothing but `kubectl exec`.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

const (
	address = "127.0.0.1:7000"
	// patience bounds every wait. It allows for pulling images and attaching volumes.
	patience = 5 * time.Minute
)

func main() {
	err := errors.New("usage: kubetest run BROKERS | lap | verdict")
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "run":
		err = serve(strings.Split(args[1], ","))
	case len(args) == 1:
		err = ask(args[0])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "kubetest:", err)
		os.Exit(1)
	}
}

func serve(brokers []string) error {
	listener, err := net.Listen("tcp", address) // first, so that a question waits for the start
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	l, err := startLoad(ctx, brokers)
	if err != nil {
		return err
	}
	defer l.stop()
	routes := http.NewServeMux()
	routes.Handle("POST /lap", answerWith(l.lap))
	routes.Handle("POST /verdict", answerWith(l.verdict))
	return http.Serve(listener, routes)
}

func answerWith[T any](work func(context.Context) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), patience)
		defer cancel()
		answer, err := work(ctx)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(answer) // it fails only if the asker has gone
	}
}

func ask(question string) error {
	response, err := http.Post("http://"+address+"/"+question, "", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	} else if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", question, body)
	}
	_, err = os.Stdout.Write(body)
	return err
}
