<?php

// Usage: AUTOLOADER ADDRESS get|set KEY SECONDS. Prints the stock client's calls a second.
// `set` writes back the value that the key holds.

declare(strict_types=1);

require __DIR__ . '/stock-client.php';

[, $autoloader, $address, $command, $key, $seconds] = $argv;
$client = stockClient($autoloader, [$address]);
$value = $client->__get($key);
$start = microtime(true);
for ($calls = 0; ($elapsed = microtime(true) - $start) < (float) $seconds; $calls++) {
    $command === 'get' ? $client->__get($key) : $client->__set($key, $value);
}
echo $calls / $elapsed;
