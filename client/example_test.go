package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/dashback/sandbox/client"
	"github.com/dashback/sandbox/tasks"
)

func Example() {
	c, err := client.New(os.Getenv("SANDBOX_REDIS_URL"), client.WithQueue(os.Getenv("SANDBOX_QUEUE")))
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	reply, err := c.Run(context.Background(), tasks.Request{
		CompanyID: "acme",
		Command:   "sort -n numbers.txt > sorted.txt; wc -l < sorted.txt",
		Files:     map[string][]byte{"numbers.txt": []byte("10\n9\n")},
		Collect:   []string{"sorted.txt"},
	})
	switch {
	case errors.Is(err, client.ErrOutcomeUnknown):
		log.Fatal("it may have run: ", err)
	case err != nil:
		log.Fatal("nothing ran: ", err)
	case reply.Status != tasks.StatusCompleted:
		log.Fatal(reply.Status, ": ", reply.Error)
	}
	fmt.Printf("%d %q %q\n", *reply.ExitCode, reply.Stdout, reply.Files["sorted.txt"]) // 0 "2\n" "9\n10\n"
}

func ExampleOnOutput() {
	c, err := client.New(os.Getenv("SANDBOX_REDIS_URL"), client.WithQueue(os.Getenv("SANDBOX_QUEUE")))
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	request := tasks.Request{CompanyID: "acme", Command: "echo one; sleep 0.1; echo two"}
	show := client.OnOutput(func(chunk tasks.Chunk) { fmt.Print(chunk.Text) })
	if _, err := c.Run(context.Background(), request, show); err != nil {
		log.Fatal(err)
	}
}

func ExampleClient_Enqueue() {
	c, err := client.New(os.Getenv("SANDBOX_REDIS_URL"), client.WithQueue(os.Getenv("SANDBOX_QUEUE")))
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	// A company's commands run in order, so the second needn't wait for the first one's reply.
	ctx := context.Background()
	var last client.Ticket
	for _, command := range []string{"echo 'print(6 * 7)' > answer.py", "python3 answer.py"} {
		if last, err = c.Enqueue(ctx, tasks.Request{CompanyID: "acme", Command: command}); err != nil {
			log.Fatal(err)
		}
	}
	reply, err := c.Wait(ctx, last)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(reply.Stdout) // 42
}

func ExampleClient_Undo() {
	c, err := client.New(os.Getenv("SANDBOX_REDIS_URL"), client.WithQueue(os.Getenv("SANDBOX_QUEUE")))
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	ctx := context.Background()
	mistake, err := c.Run(ctx, tasks.Request{CompanyID: "acme", Command: "touch mistake.txt"})
	if err != nil {
		log.Fatal(err)
	}
	undo, err := c.Undo(ctx, tasks.UndoRequest{CompanyID: "acme", CommandID: mistake.ID})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(undo.Status, undo.Changes.Deleted) // completed [mistake.txt]
}
