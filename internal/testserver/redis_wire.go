package testserver

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
)

// redisError is an error reply, as opposed to a failed connection.
type redisError string

func (e redisError) Error() string { return string(e) }

func (e redisError) code() string {
	code, _, _ := strings.Cut(string(e), " ")
	return code
}

// run sends commands in order and stops at the first that fails.
func (r *Redis) run(commands ...string) error {
	for _, command := range commands {
		if _, err := redisCommand(r.Addr, command); err != nil {
			return fmt.Errorf("%s: %w", command, err)
		}
	}
	return nil
}

// awaitReply repeats a command until its reply contains every one of parts.
func (r *Redis) awaitReply(command string, parts ...string) error {
	return r.process.await(func() error {
		reply, err := redisCommand(r.Addr, command)
		for _, part := range parts {
			if err == nil && !strings.Contains(reply, part) {
				err = fmt.Errorf("%s: no %q in %q", command, part, reply)
			}
		}
		return err
	})
}

// redisCommand sends one inline command. An array reply comes back joined by spaces, nil as "".
func redisCommand(addr, command string) (reply string, err error) {
	err = converse(addr, func(conn net.Conn) error {
		if _, err := io.WriteString(conn, command+"\r\n"); err != nil {
			return err
		}
		reply, err = readRedisReply(bufio.NewReader(conn))
		return err
	})
	return reply, err
}

func readRedisReply(r *bufio.Reader) (string, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return "", err
	}
	kind, text := line[0], strings.TrimSpace(line[1:])
	switch kind {
	case '+', ':':
		return text, nil
	case '-':
		return "", redisError(text)
	}
	length, err := strconv.Atoi(text)
	if err != nil || length < 0 {
		return "", err
	}
	if kind == '$' {
		bulk := make([]byte, length+len("\r\n"))
		_, err := io.ReadFull(r, bulk)
		return string(bulk[:length]), err
	}
	items := make([]string, length)
	for i := range items {
		if items[i], err = readRedisReply(r); err != nil {
			return "", err
		}
	}
	return strings.Join(items, " "), nil
}
