// Command mkimage builds the sandbox image for scripts/image.sh, as `worker image` does, with no need
// to compile the worker first.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/dashback/sandbox/internal/image"
)

func main() {
	o := image.Options{Progress: os.Stdout}
	flag.StringVar(&o.Base, "base", image.DefaultBase, "the base image")
	flag.StringVar(&o.Network, "network", "", "the Docker network for downloads")
	flag.StringVar(&o.Tag, "tag", "", "the image's name, if not the usual one")
	flag.BoolVar(&o.Data, "data", false, "build the data variant")
	flag.Parse()
	if _, err := image.Build(context.Background(), o); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
