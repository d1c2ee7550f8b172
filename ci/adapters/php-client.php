<?php

// Puts the installed client of localzet Storage or GlobalData under `lockstep check-client`:
//
//     lockstep check-client -- php php-client.php vendor/autoload.php
//
// It runs in its framework's event loop, as in a worker, because that is what sends the pings.

declare(strict_types=1);

function value(mixed $value): string
{
    return 'value ' . bin2hex(serialize($value));
}

/** Reads each result as an application does: `if ($client->add(...))`. */
function answer(object $client, string $call, string ...$words): string
{
    $arguments = array_map(fn (string $word): mixed => unserialize(hex2bin($word)), $words);
    $method = ['get' => '__get', 'set' => '__set', 'delete' => '__unset'][$call] ?? $call;
    try {
        $result = $client->$method(...$arguments);
    } catch (Exception $error) {
        return 'error ' . strtr($error->getMessage(), "\r\n", '  ');
    }
    return match ($call) {
        'get' => value($result),
        'set', 'delete' => 'ok',
        'add', 'cas' => $result ? 'true' : 'false',
        'increment' => $result === false ? 'false' : value($result),
    };
}

function open(string $class, string $timeout, string $pingInterval, string ...$addresses): object
{
    $client = new $class($addresses);
    $client->timeout = (int) $timeout;
    $client->pingInterval = (int) $pingInterval;
    return $client;
}

ini_set('display_errors', 'stderr');
ini_set('log_errors', '0');
ini_set('memory_limit', '-1');
require $argv[1] ?? throw new InvalidArgumentException('usage: php php-client.php AUTOLOADER');
[$class, $timer, $loop] = match (true) {
    class_exists(localzet\Storage\Client::class) =>
        [localzet\Storage\Client::class, localzet\Timer::class, new localzet\Server\Events\Windows()],
    class_exists(GlobalData\Client::class) =>
        [GlobalData\Client::class, Workerman\Timer::class, new Workerman\Events\Select()],
    default => throw new RuntimeException("$argv[1] loads neither client"),
};
$timer::init($loop);

$client = null;
$loop->onReadable(STDIN, function () use ($class, $loop, &$client): void {
    $words = explode(' ', rtrim(fgets(STDIN) ?: exit()));
    $call = array_shift($words);
    if ($call === 'open') {
        $client = open($class, ...$words);
        echo "ok\n";
    } elseif ($call === 'idle') {
        $loop->delay((int) $words[0] / 1000, fn (): int => print "ok\n");
    } elseif ($call !== 'together') {
        echo answer($client, $call, ...$words), "\n";
    }
});
echo "lockstep-client 1\n";
$loop->run();
