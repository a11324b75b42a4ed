/* Finds the image in a `docker save` archive or an OCI layout, and applies it to the tree. */
#pragma once

#include "helpers/import/protocol.h"

void image_unpack(const struct import *import);
