#include "decodelab/decodelab.h"

int main(int argc, char** argv) { return decodelab::main(argc, argv); }
