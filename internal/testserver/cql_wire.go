package testserver

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
)

// The little of the CQL native protocol, version 4, that a readiness check needs.
const (
	cqlVersion = 0x04
	cqlError   = 0x00
	cqlStartup = 0x01
	cqlQuery   = 0x07

	// cqlStartupBody is the string map {"CQL_VERSION": "3.0.0"}.
	cqlStartupBody = "\x00\x01" + "\x00\x0bCQL_VERSION" + "\x00\x053.0.0"
)

type cqlHeader struct {
	Version, Flags byte
	Stream         uint16
	Opcode         byte
	Length         uint32
}

// execCQL runs a statement that one, two or three replicas must answer, and discards its result.
func execCQL(addr string, replicas int, statement string) error {
	query := binary.BigEndian.AppendUint32(nil, uint32(len(statement)))
	query = append(query, statement...)
	query = binary.BigEndian.AppendUint16(query, uint16(replicas)) // ONE, TWO and THREE are 1, 2 and 3.
	query = append(query, 0)                                       // No flags.
	return converse(addr, func(conn net.Conn) error {
		if err := exchangeCQL(conn, cqlStartup, []byte(cqlStartupBody)); err != nil {
			return err
		}
		return exchangeCQL(conn, cqlQuery, query)
	})
}

func exchangeCQL(conn net.Conn, opcode byte, body []byte) error {
	header := cqlHeader{Version: cqlVersion, Opcode: opcode, Length: uint32(len(body))}
	if err := binary.Write(conn, binary.BigEndian, header); err != nil {
		return err
	}
	if _, err := conn.Write(body); err != nil {
		return err
	}
	if err := binary.Read(conn, binary.BigEndian, &header); err != nil {
		return err
	}
	reply := make([]byte, header.Length)
	if _, err := io.ReadFull(conn, reply); err != nil {
		return err
	}
	if header.Opcode == cqlError {
		return fmt.Errorf("CQL error %q", reply)
	}
	return nil
}
