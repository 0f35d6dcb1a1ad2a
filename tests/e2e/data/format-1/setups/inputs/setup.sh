#!/bin/bash
set -eu
echo "script $*" >>~/ran
