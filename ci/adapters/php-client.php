<?php

// Puts the installed client of localzet Storage or GlobalData under `lockstep check-client`:
//
//     lockstep check-client -- php php-client.php vendor/autoload.php
//
// It runs in its framework's event loop, as in a worker, because that is what sends the pings.

declare(strict_types=1);

/** @param mixed $value */
function value($value): string
{
    return 'value ' . bin2hex(serialize($value));
}

/** Reads each result as an application does: `if ($client->add(...))`. */
function answer(object $client, string $call, string ...$words): string
{
    $arguments = array_map('unserialize', array_map('hex2bin', $words));
    $method = ['get' => '__get', 'set' => '__set', 'delete' => '__unset'][$call] ?? $call;
    try {
        $result = $client->$method(...$arguments);
    } catch (Exception $error) {
        return 'error ' . strtr($error->getMessage(), "\r\n", '  ');
    }
    if ($call === 'get' || $call === 'increment' && $result !== false) {
        return value($result);
    }
    return $call === 'set' || $call === 'delete' ? 'ok' : ($result ? 'true' : 'false');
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
if (!isset($argv[1])) {
    throw new InvalidArgumentException('usage: php php-client.php AUTOLOADER');
}
require $argv[1];
if (class_exists($class = localzet\Storage\Client::class)) {
    localzet\Timer::init($loop = new localzet\Server\Events\Windows());
} elseif (class_exists($class = GlobalData\Client::class)) {
    $timer = class_exists(Workerman\Timer::class) ? Workerman\Timer::class : Workerman\Lib\Timer::class;
    $timer::init($loop = new Workerman\Events\Select());
} else {
    throw new RuntimeException("$argv[1] loads neither client");
}
if (!function_exists('pcntl_signal_dispatch')) {
    /** Before version 5, Workerman's loop calls this even where no signal is watched. */
    function pcntl_signal_dispatch(): void
    {
    }
}
// Workerman 5 renamed every method of its loop.
$isOld = !method_exists($loop, 'onReadable');

$client = null;
$serve = function () use ($class, $loop, $isOld, &$client): void {
    $words = explode(' ', rtrim(fgets(STDIN) ?: exit()));
    $call = array_shift($words);
    if ($call === 'open') {
        $client = open($class, ...$words);
        echo "ok\n";
    } elseif ($call === 'idle') {
        [$seconds, $wake] = [(int) $words[0] / 1000, fn (): int => print "ok\n"];
        $isOld ? $loop->add($seconds, $loop::EV_TIMER_ONCE, $wake) : $loop->delay($seconds, $wake);
    } elseif ($call !== 'together') {
        echo answer($client, $call, ...$words), "\n";
    }
};
$isOld ? $loop->add(STDIN, $loop::EV_READ, $serve) : $loop->onReadable(STDIN, $serve);
echo "lockstep-client 1\n";
$isOld ? $loop->loop() : $loop->run();
