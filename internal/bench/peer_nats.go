package main

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lethe/lethe/archive"
)

// natsLog is one JetStream stream with a subject for each conversation. The
// server encrypts it, under one key for all conversations.
type natsLog struct {
	js       jetstream.JetStream
	stream   jetstream.Stream
	subjects map[string]string
}

func openNATS(ctx context.Context, t *trial, tr traffic) (chatLog, error) {
	dir, err := t.tempDir()
	if err != nil {
		return nil, err
	}
	s, err := server.NewServer(&server.Options{
		DontListen: true, NoLog: true, NoSigs: true, StoreDir: dir,
		JetStream: true, JetStreamKey: rand.Text(), JetStreamCipher: server.AES, SyncAlways: true,
	})
	if err != nil {
		return nil, err
	}
	s.Start()
	t.onExit(func() error {
		s.Shutdown()
		s.WaitForShutdown()
		return nil
	})
	if !s.ReadyForConnections(time.Minute) {
		return nil, errors.New("NATS did not start")
	}
	conn, err := nats.Connect("", nats.InProcessServer(s), nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	t.onExit(func() error {
		conn.Close()
		return nil
	})
	l := &natsLog{subjects: map[string]string{}}
	for i, conversation := range tr.conversations {
		l.subjects[conversation] = "chat." + tenant + "." + strconv.Itoa(i)
	}
	if l.js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute)); err != nil {
		return nil, err
	}
	l.stream, err = l.js.CreateStream(ctx, jetstream.StreamConfig{
		Name: "chat", Subjects: []string{"chat.>"}, Storage: jetstream.FileStorage, MaxAge: lifetime, Duplicates: dedupWindow,
	})
	return l, err
}

func (l *natsLog) append(ctx context.Context, _ int, draft *archive.Draft) (uint64, error) {
	// The message id carries the sender and the client id, so no other header has to.
	ack, err := l.js.Publish(ctx, l.subjects[draft.Conversation], draft.Body, jetstream.WithMsgID(dedupKey(draft)))
	if err != nil || ack.Duplicate {
		return 0, err
	}
	return ack.Sequence, nil
}

func (l *natsLog) body(ctx context.Context, conversation string, seq uint64) ([]byte, error) {
	message, err := l.stream.GetMsg(ctx, seq)
	if err != nil {
		return nil, err
	}
	return message.Data, expect("subject", message.Subject, l.subjects[conversation])
}

func (l *natsLog) count(ctx context.Context) (int, error) {
	info, err := l.stream.Info(ctx)
	if err != nil {
		return 0, err
	}
	return int(info.State.Msgs), nil
}
