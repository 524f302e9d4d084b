"""Gives each command to the parser of the program that it starts, and reports what that said."""

import argparse
import contextlib
import io
import json
import sys
from functools import cache


@cache
def vllm_parser():
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    parser, serve = FlexibleArgumentParser(), ServeSubcommand()
    serve.subparser_init(parser.add_subparsers(dest="subparser"))
    return parser, serve


def parse_vllm(arguments):
    from vllm.distributed.kv_transfer.kv_connector.factory import KVConnectorFactory

    parser, serve = vllm_parser()
    args = parser.parse_args(arguments)
    serve.validate(args)
    config = args.kv_transfer_config
    connector = KVConnectorFactory.get_connector_class(config)
    return {"connector": connector.__module__, "on_failure": config.kv_load_failure_policy}


def parse_router(arguments):
    from vllm_router.launch_router import parse_router_args

    args = parse_router_args(arguments)
    args._validate_router_args()
    return {}


def parse_lmcache(arguments):
    from lmcache.cli.commands.server import ServerCommand
    from lmcache.v1.distributed.config import parse_args_to_config

    command, parser = ServerCommand(), argparse.ArgumentParser()
    command.add_arguments(parser.add_subparsers().add_parser(command.name()))
    parse_args_to_config(parser.parse_args(arguments))
    return {}


def verdict(program, *arguments):
    parse = {"vllm": parse_vllm, "vllm-router": parse_router, "lmcache": parse_lmcache}[program]
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return parse(list(arguments))
    except SystemExit:
        return {"error": complaint.getvalue().splitlines()[-1]}
    except ValueError as error:
        return {"error": str(error)}


commands = json.loads(sys.argv[1])
print(json.dumps({name: verdict(*command) for name, command in commands.items()}))
